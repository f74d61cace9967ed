package scenarios;

import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;

/** Sends "messages" to "topic". "mode" is sync, async, batch or oneway (runs until stopped). */
public final class Produce implements Scenario {
    @Override
    public void run(Context context) throws Exception {
        DefaultMQProducer producer = context.producer();
        String mode = context.text("mode", "sync");
        if (mode.equals("batch")) {
            context.emitSent(producer.send(context.messages()));
            return;
        }
        for (Message message : context.messages()) {
            if (mode.equals("oneway")) {
                producer.sendOneway(message);
            } else if (mode.equals("async")) {
                context.emitSent(sendAsync(producer, message).get());
            } else {
                context.emitSent(producer.send(message));
            }
        }
        if (mode.equals("oneway")) {
            context.awaitStop(); // A shutdown would drop what is not yet written.
        }
    }

    private static CompletableFuture<SendResult> sendAsync(
            DefaultMQProducer producer, Message message) throws Exception {
        CompletableFuture<SendResult> future = new CompletableFuture<>();
        producer.send(message, new SendCallback() {
            @Override
            public void onSuccess(SendResult result) {
                future.complete(result);
            }

            @Override
            public void onException(Throwable error) {
                future.completeExceptionally(error);
            }
        });
        return future;
    }
}
