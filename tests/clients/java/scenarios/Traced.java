package scenarios;

import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.Message;

/** A send with tracing on. Runs until stopped, as traces leave in the background. */
public final class Traced implements Scenario {
    @Override
    public void run(Context context) throws Exception {
        DefaultMQProducer producer = new DefaultMQProducer("traced", true, null);
        context.configure(producer).start();
        context.onClose(producer::shutdown);
        Message message = new Message(context.topic(), Inbox.bytes("traced"));
        context.observe(producer.send(message, 20_000).getSendStatus().name());
        context.awaitStop();
    }
}
