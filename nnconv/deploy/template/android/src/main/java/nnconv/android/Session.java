package nnconv.android;

import java.io.File;
import java.lang.reflect.Array;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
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
 *
 * <p>A program's only entry is compiled at once, and one of several on first use.
 */
public final class Session implements AutoCloseable {
    private static final class Entry {
        final long handle;
        final Ports inputs;
        final Ports noise;
        final Ports outputs;

        Entry(long handle) {
            this.handle = handle;
            inputs = new Ports(handle, Ports.Kind.INPUTS);
            noise = new Ports(handle, Ports.Kind.NOISE);
            outputs = new Ports(handle, Ports.Kind.OUTPUTS);
        }
    }

    private final Map<String, Entry> entries = new LinkedHashMap<>();
    private final Entry first;
    private final Ports states;
    private long program;
    private long session;
    // Native code reads the weights from it, so it must not be collected.
    private ByteBuffer memory;

    private Session(long program, ByteBuffer memory, Options options) {
        this.program = program;
        this.memory = memory;
        try {
            long handle;
            for (int index = 0; (handle = Native.entry(program, index)) != 0; index++) {
                String name = new String(Native.entryName(handle), StandardCharsets.UTF_8);
                entries.put(name, new Entry(handle));
            }
            first = entries.values().iterator().next();
            states = new Ports(program, Ports.Kind.STATES);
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

    /** The names of the entry points, which share the weights and the state. */
    public List<String> getEntries() {
        return new ArrayList<>(entries.keySet());
    }

    /** Of the first entry, in the source's order. */
    public List<Port> getInputs() {
        return first.inputs.list;
    }

    public List<Port> getInputs(String entry) {
        return named(entry).inputs.list;
    }

    /** Of the first entry, in the source's order. */
    public List<Port> getOutputs() {
        return first.outputs.list;
    }

    public List<Port> getOutputs(String entry) {
        return named(entry).outputs.list;
    }

    /** The hidden inputs that are filled with noise, unless a run's inputs name them. */
    public List<Port> getNoise(String entry) {
        return named(entry).noise.list;
    }

    /** What {@link #getState} gives. */
    public List<Port> getStatePorts() {
        return states.list;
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

    /** Compile an entry now, so that its first run need not. */
    public synchronized void compile(String entry) {
        requireOpen();
        Native.compile(session, named(entry).handle);
    }

    /** Runs the entry that the inputs' names and sizes fit. */
    public synchronized Map<String, Object> run(Map<String, ?> inputValues) {
        return run(fitting(inputValues), inputValues);
    }

    /** Gives a new array for each output, in the source's order, and of the size that it has. */
    public synchronized Map<String, Object> run(String entry, Map<String, ?> inputValues) {
        return run(named(entry), inputValues);
    }

    /** Runs the entry that the inputs' names and sizes fit. */
    public synchronized void run(Map<String, ?> inputValues, Map<String, ?> outputValues) {
        run(fitting(inputValues), inputValues, outputValues);
    }

    /** Fills the caller's array or buffer for each output, from its start. */
    public synchronized void run(
            String entry, Map<String, ?> inputValues, Map<String, ?> outputValues) {
        run(named(entry), inputValues, outputValues);
    }

    /** An output with the shape that the last run gave it. */
    public synchronized Port getLastOutput(String name) {
        requireOpen();
        Port port;
        for (int index = 0; (port = Native.lastOutput(session, index)) != null; index++) {
            if (port.getName().equals(name)) {
                return port;
            }
        }
        throw new NnconvException("the last run gave no output '" + name + "'");
    }

    /** Go back to the initial state, and to the start of the noise. */
    public synchronized void reset() {
        requireOpen();
        Native.reset(session);
    }

    /** A new array for each state, in the source's layout. */
    public synchronized Map<String, Object> getState() {
        requireOpen();
        Map<String, Object> values = states.newArrays();
        ByteBuffer[] buffers = states.outputs(values);
        Native.copyState(session, buffers, false);
        states.deliver(buffers, values);
        return values;
    }

    /** Replace the named states, and leave the others. If one is wrong, none is changed. */
    public synchronized void setState(Map<String, ?> values) {
        requireOpen();
        if (!states.slots.keySet().containsAll(values.keySet())) {
            throw new NnconvException("the states are " + states + ", not " + values.keySet());
        }
        Native.copyState(session, states.inputs(values), true);
    }

    @Override
    public synchronized void close() {
        Native.close(program, session);
        program = 0;
        session = 0;
        memory = null;
    }

    private Map<String, Object> run(Entry entry, Map<String, ?> inputValues) {
        Map<String, Object> results = entry.outputs.newArrays();
        run(entry, inputValues, results);
        int index = 0;
        for (Map.Entry<String, Object> result : results.entrySet()) {
            Port port = Native.lastOutput(session, index++);
            if (port.getElementCount() < Array.getLength(result.getValue())) {
                Object trimmed = new Slot(port).newArray();
                System.arraycopy(result.getValue(), 0, trimmed, 0, port.getElementCount());
                result.setValue(trimmed);
            }
        }
        return results;
    }

    private void run(Entry entry, Map<String, ?> inputValues, Map<String, ?> outputValues) {
        requireOpen();
        requireNames("inputs", entry.inputs, entry.noise, inputValues);
        requireNames("outputs", entry.outputs, entry.outputs, outputValues);
        ByteBuffer[] inputs = entry.inputs.inputs(inputValues);
        ByteBuffer[] outputs = entry.outputs.outputs(outputValues);
        Native.run(session, entry.handle, inputs, entry.noise.inputs(inputValues), outputs);
        entry.outputs.deliver(outputs, outputValues);
    }

    private Entry named(String name) {
        if (!entries.containsKey(name)) {
            throw new NnconvException(
                    "there is no entry '" + name + "'; the entries are " + entries.keySet());
        }
        return entries.get(name);
    }

    private Entry fitting(Map<String, ?> values) {
        if (entries.size() == 1) {
            return first;
        }
        List<String> names = new ArrayList<>();
        entries.forEach((name, entry) -> {
            if (entry.inputs.areNamedBy(values, entry.noise) && entry.inputs.fit(values)) {
                names.add(name);
            }
        });
        if (names.size() > 1) {
            throw new NnconvException("the inputs fit several entries, so name one: " + names);
        } else if (names.isEmpty()) {
            entries.forEach((name, entry) -> names.add(name + " takes " + entry.inputs));
            throw new NnconvException("the inputs fit no entry: " + String.join("; ", names));
        }
        return entries.get(names.get(0));
    }

    private static void requireNames(
            String side, Ports ports, Ports optional, Map<String, ?> values) {
        if (!ports.areNamedBy(values, optional)) {
            throw new NnconvException("the " + side + " are " + ports + ", not " + values.keySet());
        }
    }

    private void requireOpen() {
        if (session == 0) {
            throw new IllegalStateException("the session is closed");
        }
    }
}
