package scenarios;

import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** An ordered consumer that stumbles on one message and gives another up. */
public final class Ordered implements Scenario {
    private final Inbox inbox = new Inbox();

    private boolean process(MessageExt message) {
        inbox.add(message);
        String step = Inbox.text(message);
        return !step.equals("poison") && !(step.equals("paid") && message.getReconsumeTimes() == 0);
    }

    @Override
    public void run(Context context) throws Exception {
        DefaultMQProducer producer = context.producer();
        int orderId = 7;
        for (String step : List.of("created", "paid", "poison", "sent")) {
            Message message = new Message(context.topic(), Inbox.bytes(step));
            producer.send(message, (queues, m, key) -> queues.get(orderId % queues.size()), null);
        }
        DefaultMQPushConsumer consumer = context.pushConsumer();
        consumer.setMaxReconsumeTimes(1);
        consumer.setSuspendCurrentQueueTimeMillis(10);
        consumer.subscribe(context.topic(), "*");
        consumer.registerMessageListener((MessageListenerOrderly) (messages, queue) ->
            process(messages.get(0))
                ? ConsumeOrderlyStatus.SUCCESS
                : ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT);
        context.start(consumer);
        context.observe(inbox.take(6));
    }
}
