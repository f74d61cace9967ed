package scenarios;

/** Something that an application does. It reports what it sees, and the Python test judges. */
public interface Scenario {
    void run(Context context) throws Exception;
}
