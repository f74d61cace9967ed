package scenarios;

import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;

/** Consumes "topic" in "group", filtered by "tags" or "sql", until stopped. */
public final class Consume implements Scenario {
    @Override
    public void run(Context context) throws Exception {
        DefaultMQPushConsumer consumer = context.pushConsumer();
        String sql = context.text("sql", null);
        consumer.subscribe(context.topic(), sql == null
            ? MessageSelector.byTag(context.text("tags", "*")) : MessageSelector.bySql(sql));
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, unused) -> {
            messages.forEach(message -> context.emitMessage("received", message));
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        context.consumeUntilStopped(consumer);
    }
}
