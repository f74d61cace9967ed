package scenarios;

import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;

/** Consumes "topic" in "group", filtered by "tags", until stopped. */
public final class Consume implements Scenario {
    @Override
    public void run(Context context) throws Exception {
        DefaultMQPushConsumer consumer = context.pushConsumer();
        consumer.subscribe(context.topic(), context.text("tags", "*"));
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, unused) -> {
            messages.forEach(message -> context.emitMessage("received", message));
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        context.consumeUntilStopped(consumer);
    }
}
