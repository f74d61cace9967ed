import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.JSONObject;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import scenarios.Context;
import scenarios.Scenario;

/**
 * Runs scenarios with the official Java client. Each line of stdin is a JSON object that names a
 * class in the scenarios package, and each line of stdout is an event of one run.
 */
public final class Driver {
    private Driver() {
    }

    public static void main(String[] args) throws Exception {
        BufferedReader input =
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            JSONObject command = JSON.parseObject(line);
            if (command.containsKey("stop")) {
                Context.stop(command.getString("stop"));
            } else {
                Context context = new Context(command);
                new Thread(() -> run(command.getString("scenario"), context)).start();
            }
        }
        Runtime.getRuntime().halt(0);
    }

    private static Class<?> find(String name) throws ClassNotFoundException {
        try {
            return Class.forName("scenarios." + name);
        } catch (ClassNotFoundException absent) {
            return Class.forName("scenarios.v5." + name);
        }
    }

    private static void run(String name, Context context) {
        try (context) {
            Object scenario = find(name).getConstructor().newInstance();
            ((Scenario) scenario).run(context);
        } catch (Throwable error) {
            error.printStackTrace();
            context.emit("failed", "error", error.toString());
            return;
        }
        context.emit("done");
    }
}
