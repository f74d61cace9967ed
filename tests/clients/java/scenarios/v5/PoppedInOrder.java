package scenarios.v5;

import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import org.apache.rocketmq.client.consumer.AckCallback;
import org.apache.rocketmq.client.consumer.AckResult;
import org.apache.rocketmq.client.consumer.PopCallback;
import org.apache.rocketmq.client.consumer.PopResult;
import org.apache.rocketmq.client.impl.MQClientAPIImpl;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.protocol.header.PopMessageRequestHeader;
import scenarios.Context;
import scenarios.Inbox;
import scenarios.Scenario;

/** Ordered pops and batch acknowledgements, through the client's lower layer. */
@SuppressWarnings("deprecation")
public final class PoppedInOrder implements Scenario {
    private Context context;
    private MQClientAPIImpl api;

    private List<MessageExt> pop(long invisibleMs, long waitMs) throws Exception {
        PopMessageRequestHeader header = new PopMessageRequestHeader();
        header.setConsumerGroup(context.text("group", null));
        header.setTopic(context.topic());
        header.setQueueId(0);
        header.setMaxMsgNums(2);
        header.setOrder(true);
        header.setInvisibleTime(invisibleMs);
        header.setPollTime(waitMs);
        header.setBornTime(System.currentTimeMillis());
        CompletableFuture<PopResult> result = new CompletableFuture<>();
        api.popMessageAsync("broker-a", context.text("node", null), header, 60_000,
            new PopCallback() {
                @Override
                public void onSuccess(PopResult popped) {
                    result.complete(popped);
                }

                @Override
                public void onException(Throwable error) {
                    result.completeExceptionally(error);
                }
            });
        List<MessageExt> found = result.get().getMsgFoundList();
        found = found == null ? List.of() : found;
        context.observe(found.stream().map(m -> Inbox.text(m) + "/" + m.getReconsumeTimes())
            .collect(Collectors.toList()));
        return found;
    }

    private void acknowledge(List<MessageExt> messages) throws Exception {
        CompletableFuture<AckResult> result = new CompletableFuture<>();
        List<String> handles =
            messages.stream().map(m -> m.getProperty("POP_CK")).collect(Collectors.toList());
        api.batchAckMessageAsync(context.text("node", null), 20_000, new AckCallback() {
            @Override
            public void onSuccess(AckResult acknowledged) {
                result.complete(acknowledged);
            }

            @Override
            public void onException(Throwable error) {
                result.completeExceptionally(error);
            }
        }, context.topic(), context.text("group", null), handles);
        context.observe(result.get().getStatus().name());
    }

    @Override
    public void run(Context given) throws Exception {
        context = given;
        DefaultMQProducer producer = context.producer();
        api = producer.getDefaultMQProducerImpl().getMqClientFactory().getMQClientAPIImpl();
        MessageQueue queue = new MessageQueue(context.topic(), "broker-a", 0);
        for (String body : List.of("a", "b", "c")) {
            producer.send(new Message(context.topic(), Inbox.bytes(body)), queue);
        }
        while (producer.maxOffset(queue) < 3) {
            Thread.sleep(20); // Apache's queues lag its answers.
        }
        pop(1, 20_000);
        Thread.sleep(2); // Their invisible time.
        List<MessageExt> again = pop(60_000, 20_000);
        pop(60_000, 0);
        acknowledge(again);
        pop(60_000, 20_000);
    }
}
