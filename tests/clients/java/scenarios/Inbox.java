package scenarios;

import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyContext;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** Messages as a listener gets them, for a scenario to wait for. */
public final class Inbox implements MessageListenerConcurrently {
    private final BlockingQueue<String> seen = new LinkedBlockingQueue<>();

    public static byte[] bytes(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }

    public static String text(Message message) {
        return new String(message.getBody(), StandardCharsets.UTF_8);
    }

    /** Notes a message as "body/reconsumeTimes". */
    public void add(MessageExt message) {
        seen.add(text(message) + "/" + message.getReconsumeTimes());
    }

    @Override
    public ConsumeConcurrentlyStatus consumeMessage(List<MessageExt> messages,
            ConsumeConcurrentlyContext unused) {
        messages.forEach(this::add);
        return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
    }

    /** The next notes, in the order of arrival. */
    public List<String> take(int count) throws Exception {
        List<String> taken = new ArrayList<>();
        while (taken.size() < count) {
            String next = seen.poll(80, TimeUnit.SECONDS);
            if (next == null) {
                throw new TimeoutException("only " + taken + " of " + count + " messages came");
            }
            taken.add(next);
        }
        return taken;
    }

    public List<String> takeSorted(int count) throws Exception {
        List<String> taken = take(count);
        Collections.sort(taken);
        return taken;
    }

    /** Starts the consumer on all of the scenario's topic, with an inbox as its listener. */
    public static Inbox of(Context context, DefaultMQPushConsumer consumer) throws Exception {
        Inbox inbox = new Inbox();
        consumer.subscribe(context.topic(), "*");
        consumer.registerMessageListener(inbox);
        context.start(consumer);
        return inbox;
    }
}
