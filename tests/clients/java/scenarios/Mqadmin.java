package scenarios;

import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.lang.reflect.Field;
import java.nio.charset.StandardCharsets;
import java.util.List;
import org.apache.rocketmq.tools.command.MQAdminStartup;

/** Runs Apache's mqadmin with "words", and reports what it printed. One run at a time. */
public final class Mqadmin implements Scenario {
    /** Some commands can run only once, and main would find the last run's before its own. */
    private static void forgetCommands() throws IllegalAccessException {
        for (Field field : MQAdminStartup.class.getDeclaredFields()) {
            if (field.getType() == List.class) {
                field.setAccessible(true);
                ((List<?>) field.get(null)).clear();
            }
        }
    }

    @Override
    public void run(Context context) throws Exception {
        forgetCommands();
        ByteArrayOutputStream printed = new ByteArrayOutputStream();
        PrintStream out = System.out;
        PrintStream err = System.err;
        System.setOut(new PrintStream(printed, true, StandardCharsets.UTF_8));
        System.setErr(System.out);
        try {
            MQAdminStartup.main(context.args.getJSONArray("words").toArray(new String[0]));
        } finally {
            System.setOut(out);
            System.setErr(err);
        }
        context.observe(printed.toString(StandardCharsets.UTF_8));
    }
}
