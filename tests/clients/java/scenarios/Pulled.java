package scenarios;

import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;

/** The results of plain pulls, and the look-ups by offset and time. */
@SuppressWarnings("deprecation")
public final class Pulled implements Scenario {
    @Override
    public void run(Context context) throws Exception {
        DefaultMQProducer producer = context.producer();
        MessageQueue queue = new MessageQueue(context.topic(), "broker-a", 0);
        for (String tag : List.of("red", "blue", "red")) {
            producer.send(new Message(context.topic(), tag, Inbox.bytes(tag)), queue);
        }
        DefaultMQPullConsumer consumer =
            context.configure(new DefaultMQPullConsumer(context.text("group", null)));
        consumer.start();
        context.onClose(consumer::shutdown);
        consumer.pullBlockIfNotFound(queue, "*", 2, 1); // Apache's queues lag its answers.
        for (String pull : List.of("*:0", "red:0", "green:0", "*:3", "*:9")) {
            String[] parts = pull.split(":");
            PullResult result = consumer.pull(queue, parts[0], Long.parseLong(parts[1]), 32);
            int found = result.getMsgFoundList() == null ? 0 : result.getMsgFoundList().size();
            context.observe(result.getPullStatus() + " " + found + " next "
                + result.getNextBeginOffset());
        }
        context.observe(List.of(consumer.minOffset(queue), consumer.maxOffset(queue),
            consumer.searchOffset(queue, 0), consumer.searchOffset(queue, Long.MAX_VALUE)));
    }
}
