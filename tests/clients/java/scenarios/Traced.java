package scenarios;

import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.Message;

/** A traced send and its consumer. Runs until stopped, as traces leave in the background. */
public final class Traced implements Scenario {
    @Override
    public void run(Context context) throws Exception {
        DefaultMQProducer producer = new DefaultMQProducer("traced", true, null);
        context.launch(context.configure(producer));
        Message message = new Message(context.topic(), Inbox.bytes("traced"));
        context.observe(producer.send(message, 20_000).getSendStatus().name());
        DefaultMQPushConsumer consumer =
            context.configure(new DefaultMQPushConsumer(context.text("group", null), true, null));
        consumer.subscribe(context.topic(), "*");
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, batch) ->
            ConsumeConcurrentlyStatus.CONSUME_SUCCESS);
        context.consumeUntilStopped(consumer);
    }
}
