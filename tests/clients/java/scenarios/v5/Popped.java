package scenarios.v5;

import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import scenarios.Context;
import scenarios.Inbox;
import scenarios.Scenario;

/** A push consumer in POP mode, which fails one message once. */
public final class Popped implements Scenario {
    @Override
    public void run(Context context) throws Exception {
        DefaultMQProducer producer = context.producer();
        for (String body : List.of("a", "b", "stumble")) {
            producer.send(new Message(context.topic(), Inbox.bytes(body)));
        }
        Inbox inbox = new Inbox();
        DefaultMQPushConsumer consumer = context.pushConsumer();
        consumer.setClientRebalance(false);
        consumer.subscribe(context.topic(), "*");
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, batch) -> {
            MessageExt message = messages.get(0);
            inbox.add(message);
            return Inbox.text(message).equals("stumble") && message.getReconsumeTimes() == 0
                ? ConsumeConcurrentlyStatus.RECONSUME_LATER
                : ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        context.start(consumer);
        context.observe(inbox.takeSorted(4));
    }
}
