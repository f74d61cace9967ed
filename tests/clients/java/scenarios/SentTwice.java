package scenarios;

import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;

/** Sends one message object twice, which on the wire is what a retry looks like. */
public final class SentTwice implements Scenario {
    @Override
    public void run(Context context) throws Exception {
        DefaultMQProducer producer = context.producer();
        Message message = new Message(context.topic(), Inbox.bytes("once"));
        SendResult first = producer.send(message);
        SendResult again = producer.send(message);
        boolean storedOnce = first.getOffsetMsgId().equals(again.getOffsetMsgId());
        context.observe(storedOnce);
    }
}
