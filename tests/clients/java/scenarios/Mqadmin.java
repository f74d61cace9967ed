package scenarios;

import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.rocketmq.tools.command.MQAdminStartup;

/** Runs Apache's mqadmin with "words", and reports what it printed. One run at a time. */
public final class Mqadmin implements Scenario {
    @Override
    public void run(Context context) throws Exception {
        Path conf = Files.createDirectories(Path.of(System.getProperty("rocketmq.home.dir"), "conf"));
        Files.writeString(conf.resolve("logback_tools.xml"), "<configuration/>");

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
