package nnconv.android;

import java.io.File;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * A .nnapi file, compiled and ready to run. {@link Assets} opens one from an APK.
 *
 * <pre>
 * Session.open(file).use { session ->
 *     val scores = session.run(mapOf("image" to pixels))["scores"] as FloatArray
 * }
 * </pre>
 *
 * <p>A value is a flat array of its port's type, or the remaining bytes of a ByteBuffer in native
 * byte order. No buffer's position is moved. Threads may share a session, and take turns.
 */
public final class Session implements AutoCloseable {
    private final List<Port> inputs;
    private final List<Port> outputs;
    private final List<Slot> slots = new ArrayList<>();
    private long program;
    private long session;
    // Native code reads the weights from it, so it must not be collected.
    private ByteBuffer memory;

    private Session(long program, ByteBuffer memory, Options options) {
        this.program = program;
        this.memory = memory;
        try {
            inputs = readPorts(true);
            outputs = readPorts(false);
            session = options.createSession(program);
        } catch (RuntimeException | Error failure) {
            close();
            throw failure;
        }
    }

    public static Session open(File file) {
        return open(file, new Options());
    }

    public static Session open(File file, Options options) {
        return new Session(Native.openPath(Native.cString(file.getPath())), null, options);
    }

    /** From a part of an open file, which the caller may close at once. */
    public static Session open(int descriptor, long offset, long length, Options options) {
        return new Session(Native.openDescriptor(descriptor, offset, length), null, options);
    }

    /** From the remaining bytes. A direct buffer is not copied, and must not change. */
    public static Session open(ByteBuffer program, Options options) {
        ByteBuffer direct = program.slice();
        if (!direct.isDirect()) {
            direct = ByteBuffer.allocateDirect(direct.remaining()).put(direct);
        }
        return new Session(Native.openMemory(direct), direct, options);
    }

    /** In the source's order. */
    public List<Port> getInputs() {
        return inputs;
    }

    /** In the source's order. */
    public List<Port> getOutputs() {
        return outputs;
    }

    /** The options that were set and that NNAPI is too old for, by their names in nnconv.h. */
    public synchronized List<String> getIgnoredOptions() {
        requireOpen();
        List<String> names = new ArrayList<>();
        for (String name; (name = Native.ignoredOption(session, names.size())) != null; ) {
            names.add(name);
        }
        return names;
    }

    /** A file that travels with the program, such as "labels.txt"; null if there is none. */
    public synchronized byte[] metadata(String name) {
        requireOpen();
        return Native.metadata(program, Native.cString(name));
    }

    /** Gives a new array for each output, in the source's order. */
    public synchronized Map<String, Object> run(Map<String, ?> inputValues) {
        Map<String, Object> results = new LinkedHashMap<>();
        for (Slot slot : slots.subList(inputs.size(), slots.size())) {
            results.put(slot.port.getName(), slot.newArray());
        }
        run(inputValues, results);
        return results;
    }

    /** Fills the caller's array or buffer for each output. */
    public synchronized void run(Map<String, ?> inputValues, Map<String, ?> outputValues) {
        requireOpen();
        requireNames("inputs", inputs, inputValues);
        requireNames("outputs", outputs, outputValues);
        ByteBuffer[] buffers = new ByteBuffer[slots.size()];
        for (int index = 0; index < buffers.length; index++) {
            Slot slot = slots.get(index);
            String name = slot.port.getName();
            buffers[index] = index < inputs.size()
                    ? slot.input(inputValues.get(name))
                    : slot.output(outputValues.get(name));
        }
        Native.run(session, buffers, inputs.size());
        for (int index = inputs.size(); index < buffers.length; index++) {
            Slot slot = slots.get(index);
            slot.deliver(buffers[index], outputValues.get(slot.port.getName()));
        }
    }

    /** Go back to the initial state, if the model keeps any. */
    public synchronized void reset() {
        requireOpen();
        Native.reset(session);
    }

    @Override
    public synchronized void close() {
        Native.close(program, session);
        program = 0;
        session = 0;
        memory = null;
    }

    private List<Port> readPorts(boolean isInput) {
        List<Port> ports = new ArrayList<>();
        for (Port port; (port = Native.port(program, isInput, ports.size())) != null; ) {
            ports.add(port);
            slots.add(new Slot(port));
        }
        return Collections.unmodifiableList(ports);
    }

    private static void requireNames(String side, List<Port> ports, Map<String, ?> values) {
        if (values.size() != ports.size()
                || !ports.stream().allMatch(port -> values.containsKey(port.getName()))) {
            throw new NnconvException("the " + side + " are " + ports + ", not " + values.keySet());
        }
    }

    private void requireOpen() {
        if (session == 0) {
            throw new IllegalStateException("the session is closed");
        }
    }
}
