package scenarios.v5;

import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.JSONArray;
import com.alibaba.fastjson.serializer.SerializerFeature;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;
import scenarios.Context;
import scenarios.Scenario;

/**
 * Calls "method" of Apache's admin library with "arguments", and reports the result as fastjson
 * writes it. One run at a time.
 */
public final class Administered implements Scenario {
    private static final long TIMEOUT_MS = 30_000;
    private static DefaultMQAdminExt admin;

    /** Of overloads, it takes the one with a text wherever a text is given. */
    private static boolean fits(Method method, String name, JSONArray given) {
        Class<?>[] types = method.getParameterTypes();
        boolean fits = method.getName().equals(name) && types.length == given.size();
        for (int i = 0; fits && i < types.length; i++) {
            fits = given.get(i) instanceof String == (types[i] == String.class);
        }
        return fits;
    }

    private static Object call(Object target, String name, JSONArray given) throws Exception {
        for (Method method : target.getClass().getMethods()) {
            if (fits(method, name, given)) {
                Object[] arguments = new Object[given.size()];
                for (int i = 0; i < arguments.length; i++) {
                    arguments[i] = JSON.parseObject(
                        JSON.toJSONString(given.get(i)), method.getGenericParameterTypes()[i]);
                }
                return method.invoke(target, arguments);
            }
        }
        throw new NoSuchMethodException(name);
    }

    @Override
    public void run(Context context) throws Exception {
        if (admin == null) {
            admin = context.configure(new DefaultMQAdminExt(TIMEOUT_MS));
            admin.start();
        }
        // The dashboard makes a few calls on the layer below.
        Object target = context.args.getBooleanValue("below")
            ? MQClientManager.getInstance().getOrCreateMQClientInstance(admin).getMQClientAPIImpl()
            : admin;
        try {
            Object result =
                call(target, context.text("method", ""), context.args.getJSONArray("arguments"));
            context.observe(
                JSON.toJSONString(result, SerializerFeature.DisableCircularReferenceDetect));
        } catch (InvocationTargetException error) {
            throw new IllegalStateException(error.getCause());
        }
    }
}
