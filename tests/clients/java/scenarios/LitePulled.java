package scenarios;

import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;

/** A lite pull consumer reads a queue, commits, and seeks back. */
public final class LitePulled implements Scenario {
    private static List<String> poll(DefaultLitePullConsumer consumer, int count) {
        List<String> bodies = new ArrayList<>();
        for (int tries = 0; bodies.size() < count && tries < 60; tries++) {
            consumer.poll(1000).forEach(message -> bodies.add(Inbox.text(message)));
        }
        return bodies;
    }

    @Override
    public void run(Context context) throws Exception {
        DefaultMQProducer producer = context.producer();
        MessageQueue queue = new MessageQueue(context.topic(), "broker-a", 0);
        for (String body : List.of("a", "b", "c")) {
            producer.send(new Message(context.topic(), Inbox.bytes(body)), queue);
        }
        DefaultLitePullConsumer consumer =
            context.configure(new DefaultLitePullConsumer(context.text("group", null)));
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.start();
        context.onClose(consumer::shutdown);
        consumer.assign(List.of(queue));
        context.observe(poll(consumer, 3));
        consumer.seek(queue, 1);
        context.observe(poll(consumer, 2));
    }
}
