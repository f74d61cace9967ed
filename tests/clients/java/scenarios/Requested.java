package scenarios;

import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.utils.MessageUtil;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** A request, and the reply that a consumer sends to it. */
public final class Requested implements Scenario {
    private static void answer(DefaultMQProducer replier, MessageExt request) {
        try {
            replier.send(MessageUtil.createReplyMessage(request, Inbox.bytes("pong")));
        } catch (Exception e) {
            throw new IllegalStateException(e);
        }
    }

    @Override
    public void run(Context context) throws Exception {
        DefaultMQProducer replier = context.producer();
        DefaultMQPushConsumer consumer = context.pushConsumer();
        consumer.subscribe(context.topic(), "*");
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, batch) -> {
            answer(replier, messages.get(0));
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        context.start(consumer);
        DefaultMQProducer producer = context.producer();
        Message request = new Message(context.topic(), Inbox.bytes("ping"));
        Message reply = producer.request(request, 60_000);
        context.observe(Inbox.text(reply));
    }
}
