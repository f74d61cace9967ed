package scenarios;

import java.util.List;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** Three transactions: one rolled back, one committed, and one committed when it is checked. */
public final class Transacted implements Scenario {
    private static LocalTransactionState runLocally(Message message) {
        return LocalTransactionState.valueOf(Inbox.text(message));
    }

    private static LocalTransactionState lookUp(MessageExt message) {
        return Inbox.text(message).equals("UNKNOW")
            ? LocalTransactionState.COMMIT_MESSAGE : LocalTransactionState.UNKNOW;
    }

    @Override
    public void run(Context context) throws Exception {
        TransactionMQProducer producer =
            context.configure(new TransactionMQProducer("producer_" + context.topic()));
        producer.setSendMsgTimeout(20_000);
        producer.setTransactionListener(new TransactionListener() {
            @Override
            public LocalTransactionState executeLocalTransaction(Message message, Object arg) {
                return runLocally(message);
            }

            @Override
            public LocalTransactionState checkLocalTransaction(MessageExt message) {
                return lookUp(message);
            }
        });
        context.launch(producer);
        for (String outcome : List.of("ROLLBACK_MESSAGE", "COMMIT_MESSAGE", "UNKNOW")) {
            producer.sendMessageInTransaction(
                new Message(context.topic(), Inbox.bytes(outcome)), null);
        }
        context.observe(Inbox.of(context, context.pushConsumer()).takeSorted(2));
    }
}
