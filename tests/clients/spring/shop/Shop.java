package shop;

import java.util.List;
import org.apache.rocketmq.spring.annotation.ConsumeMode;
import org.apache.rocketmq.spring.annotation.RocketMQMessageListener;
import org.apache.rocketmq.spring.annotation.RocketMQTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQListener;
import org.apache.rocketmq.spring.core.RocketMQLocalRequestCallback;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionState;
import org.apache.rocketmq.spring.core.RocketMQReplyListener;
import org.apache.rocketmq.spring.core.RocketMQTemplate;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.messaging.Message;
import org.springframework.messaging.support.MessageBuilder;
import org.springframework.stereotype.Component;

/** A Spring Boot application on the official starter. It prints what its listeners get. */
@SpringBootApplication
public class Shop {
    private static final long TIMEOUT_MS = 60_000;

    private static void show(String kind, String text) {
        System.out.println("@" + kind + " " + text);
    }

    private static Message<String> message(String text) {
        return MessageBuilder.withPayload(text).build();
    }

    /** Gets the orders that are paid. */
    @Component
    @RocketMQMessageListener(
        topic = "Orders", consumerGroup = "billing", selectorExpression = "paid")
    public static class Billing implements RocketMQListener<String> {
        @Override
        public void onMessage(String order) {
            show("billed", order);
        }
    }

    /** Gets the steps of an order, one at a time. */
    @Component
    @RocketMQMessageListener(
        topic = "Steps", consumerGroup = "tracking", consumeMode = ConsumeMode.ORDERLY)
    public static class Tracking implements RocketMQListener<String> {
        @Override
        public void onMessage(String step) {
            show("tracked", step);
        }
    }

    /** Answers requests. */
    @Component
    @RocketMQMessageListener(topic = "Prices", consumerGroup = "pricing")
    public static class Pricing implements RocketMQReplyListener<String, String> {
        @Override
        public String onMessage(String item) {
            return item + " costs 3";
        }
    }

    /** Decides as the sender's argument says. */
    @RocketMQTransactionListener
    public static class Payments implements RocketMQLocalTransactionListener {
        @Override
        public RocketMQLocalTransactionState executeLocalTransaction(Message half, Object state) {
            return (RocketMQLocalTransactionState) state;
        }

        @Override
        public RocketMQLocalTransactionState checkLocalTransaction(Message half) {
            return RocketMQLocalTransactionState.UNKNOWN;
        }
    }

    private static final class Quote implements RocketMQLocalRequestCallback<String> {
        @Override
        public void onSuccess(String answer) {
            show("answered", answer);
        }

        @Override
        public void onException(Throwable error) {
            show("answered", error.toString());
        }
    }

    public static void main(String[] args) {
        RocketMQTemplate template =
            SpringApplication.run(Shop.class, args).getBean(RocketMQTemplate.class);
        template.syncSend("Orders:unpaid", "filtered");
        template.sendMessageInTransaction(
            "Orders:paid", message("undone"), RocketMQLocalTransactionState.ROLLBACK);
        template.sendMessageInTransaction(
            "Orders:paid", message("committed"), RocketMQLocalTransactionState.COMMIT);
        template.syncSend("Orders:paid", "plain");
        template.syncSend("Orders:paid", List.of(message("batch-1"), message("batch-2")));
        template.syncSendDelayTimeMills("Orders:paid", "delayed", 200);
        for (int step = 0; step < 5; step++) {
            template.syncSendOrderly("Steps", "step-" + step, "order-1");
        }
        // The starter's client gives a blocking request up as soon as it is sent, on any broker.
        template.sendAndReceive("Prices", "tea", new Quote(), TIMEOUT_MS);
    }
}
