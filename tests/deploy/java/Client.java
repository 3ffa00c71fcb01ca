import android.content.res.AssetManager;
import java.io.File;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.time.Duration;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import nnconv.android.Assets;
import nnconv.android.Device;
import nnconv.android.NnconvException;
import nnconv.android.Options;
import nnconv.android.Session;

/** Uses the module as an app would, and prints a line for each finding: its name, then JSON. */
public final class Client {
    private static File folder;

    public static void main(String[] arguments) throws IOException {
        folder = new File(arguments[0]);
        withArrays();
        withBuffers();
        withLoopsAndNames();
        withEntries();
        Options old = new Options().library(new File(folder, "old/libneuralnetworks.so").getPath());
        old.priority(Options.Priority.HIGH).cacheDir(folder);
        try (Session session = Session.open(new File(folder, "dense.nnapi"), old)) {
            print("ignored", "\"" + session.getIgnoredOptions() + "\"");
        }
        for (boolean compressed : new boolean[] {false, true}) {
            AssetManager assets = new AssetManager(new File(folder, "app.apk"), 4100, compressed);
            try (Session session = Assets.open(assets)) {
                System.gc();
                print(compressed ? "compressed" : "mapped", session.run(inputs()).get("same"));
            }
        }
        print("missing", failure(() -> Session.open(new File(folder, "missing"))));
        print("no-program", failure(() -> Session.open(ByteBuffer.allocate(64), new Options())));
    }

    private static Map<String, Object> inputs() {
        float[] image = new float[12];
        byte[] codes = new byte[40];
        for (int index = 0; index < 40; index++) {
            image[index % 12] = index % 12 - 4;
            codes[index] = (byte) (index - 20);
        }
        float[] x = {1.5f, -2};
        long[] times = {3};
        return new HashMap<>(Map.of("x", x, "times", times, "image", image, "codes", codes));
    }

    private static void withArrays() {
        Session session = Session.open(new File(folder, "everything.nnapi"));
        session.run(inputs());
        session.run(inputs()).forEach(Client::print);
        session.reset();
        print("after-reset", session.run(inputs()).get("total"));
        print("labels", session.metadata("labels.txt"));
        print("shape", session.getInputs().get(2).getShape());
        print("wrong-type", failure(() -> session.run(with("x", new double[2]))));
        print("wrong-order", failure(() -> session.run(with("x", ByteBuffer.allocateDirect(8)))));
        print("wrong-name", failure(() -> session.run(with("z", new float[2]))));
        print("misfit", failure(() -> session.run(with("times", new long[] {1L << 40}))));
        session.close();
        session.close();
        print("closed", failure(() -> session.run(inputs())));
    }

    private static void withBuffers() throws IOException {
        byte[] program = Files.readAllBytes(new File(folder, "everything.nnapi").toPath());
        ByteBuffer x = ByteBuffer.allocateDirect(9).order(ByteOrder.nativeOrder());
        x.put((byte) 0).putFloat(1.5f).putFloat(-2).position(1);
        ByteBuffer total = ByteBuffer.allocateDirect(16).order(ByteOrder.nativeOrder());
        ByteBuffer same = ByteBuffer.allocate(160);
        try (Session session = Session.open(ByteBuffer.wrap(program), new Options())) {
            session.run(with("x", x), Map.of("total", total, "mixed", new float[12], "same", same));
        }
        print("direct", new double[] {total.getDouble(), total.getDouble(), x.position()});
        print("heap", same.array());
    }

    private static void withLoopsAndNames() {
        Device device = Device.list().get(0);
        print("device", "\"" + device + "\"");
        Options options = new Options().device(device.getName()).priority(Options.Priority.HIGH);
        options.loopTimeout(Duration.ofSeconds(2));
        try (Session session = Session.open(new File(folder, "loop.nnapi"), options)) {
            String name = session.getInputs().get(0).getName();
            print("name", name.getBytes(StandardCharsets.UTF_8));
            long[] times = {1};
            Map<String, Object> values =
                    Map.of(name, new float[] {1, 2}, "flag", new boolean[] {true}, "times", times);
            print("branch", session.run(values).get("y"));
            times[0] = 1 << 30;
            print("timeout", failure(() -> session.run(values)));
        }
    }

    private static void withEntries() {
        Options options = new Options().seed(7).devices("nnconv-reference", "nnconv-reference");
        try (Session session = Session.open(new File(folder, "entries.nnapi"), options)) {
            print("entries", "\"" + session.getEntries() + "\"");
            print("drawn", session.run(Map.of("gain", new float[] {1})).get("normal"));
            float[] noise = {1, 2, 3, 4, 5};
            print("fed", session.run(Map.of("gain", new float[] {2}, "n", noise)).get("normal"));
            float[] x = {-3, -2, -1, 0, 1, 2, 3, 4};
            print("added", session.run("add", Map.of("x", x)).get("y"));
            print("pair", session.run(Map.of("x", new float[16])).get("y"));
            print("state", session.getState().get("total"));
            session.setState(Map.of("total", new float[] {0, 1, 2, 3, 4, 5}));
            Map<String, Object> wrong = Map.of("total", new float[6], "calls", new float[2]);
            print("wrong-state", failure(() -> session.setState(wrong)));
            print("part", session.run(cut(2, 1)).get("part"));
            print("part-shape", session.getLastOutput("part").getShape());
            print("varies", session.getOutputs("cut").get(0).varies(1));
            print("exceeded", failure(() -> session.run(cut(4, 1))));
            print("no-entry", failure(() -> session.compile("ad")));
            print("no-fit", failure(() -> session.run(Map.of("x", new float[3]))));
        }
    }

    private static Map<String, Object> cut(long rows, long columns) {
        return Map.of(
                "rows", new long[] {rows}, "past", new float[0], "columns", new long[] {columns});
    }

    private static Map<String, Object> with(String name, Object value) {
        Map<String, Object> values = inputs();
        values.put(name, value);
        return values;
    }

    private static String failure(Runnable action) {
        try {
            action.run();
            return "null";
        } catch (NnconvException error) {
            String cause = error.getKind() + " " + error.getNnapiResult();
            return "\"" + cause + " " + error.getMessage() + "\"";
        } catch (IllegalStateException error) {
            return "\"" + error.getMessage() + "\"";
        }
    }

    private static void print(String name, Object value) {
        String list = Arrays.deepToString(new Object[] {value});
        System.out.println("found " + name + " " + list.substring(1, list.length() - 1));
    }
}
