package scenarios;

import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** A consumer that always fails, with two retries allowed. */
public final class Retried implements Scenario {
    private final Inbox inbox = new Inbox();

    private boolean process(MessageExt message) {
        inbox.add(message);
        return false;
    }

    @Override
    public void run(Context context) throws Exception {
        context.producer().send(new Message(context.topic(), Inbox.bytes("poison")));
        DefaultMQPushConsumer consumer = context.pushConsumer();
        consumer.subscribe(context.topic(), "*");
        consumer.setMaxReconsumeTimes(2);
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, batch) ->
            process(messages.get(0))
                ? ConsumeConcurrentlyStatus.CONSUME_SUCCESS
                : ConsumeConcurrentlyStatus.RECONSUME_LATER);
        context.start(consumer);
        context.observe(inbox.take(3));
        context.awaitStop(); // The last send-back is still under way.
    }
}
