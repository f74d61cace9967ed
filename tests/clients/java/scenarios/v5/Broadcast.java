package scenarios.v5;

import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.remoting.protocol.heartbeat.MessageModel;
import scenarios.Context;
import scenarios.Inbox;
import scenarios.Scenario;

/** Two broadcasting consumers of one group each get every message. */
public final class Broadcast implements Scenario {
    @Override
    public void run(Context context) throws Exception {
        DefaultMQProducer producer = context.producer();
        for (String body : List.of("a", "b", "c", "d")) {
            producer.send(new Message(context.topic(), Inbox.bytes(body)));
        }
        List<Inbox> inboxes = new ArrayList<>();
        for (int i = 0; i < 2; i++) {
            DefaultMQPushConsumer consumer = context.pushConsumer();
            consumer.setMessageModel(MessageModel.BROADCASTING);
            inboxes.add(Inbox.of(context, consumer));
        }
        for (Inbox inbox : inboxes) {
            context.observe(inbox.takeSorted(4));
        }
    }
}
