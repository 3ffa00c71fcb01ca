package nnconv.android;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** An entry's ports of one kind, each with the slot that carries its values. */
final class Ports {
    /** In the order of the table in nnconv_jni.c. */
    enum Kind { INPUTS, NOISE, OUTPUTS, STATES }

    final List<Port> list;
    final Map<String, Slot> slots = new LinkedHashMap<>();

    Ports(long entry, Kind kind) {
        List<Port> ports = new ArrayList<>();
        for (Port port; (port = Native.port(entry, kind.ordinal(), ports.size())) != null; ) {
            // A TFLite file's variables need not have names of their own.
            String name = port.getName();
            slots.put(slots.containsKey(name) ? name + "#" + ports.size() : name, new Slot(port));
            ports.add(port);
        }
        list = Collections.unmodifiableList(ports);
    }

    /** Whether the values are one for each port, with none besides but those of `optional`. */
    boolean areNamedBy(Map<String, ?> values, Ports optional) {
        int known = slots.size();
        for (String name : optional.slots.keySet()) {
            known += values.containsKey(name) && optional != this ? 1 : 0;
        }
        return values.size() == known && values.keySet().containsAll(slots.keySet());
    }

    boolean fit(Map<String, ?> values) {
        for (Map.Entry<String, Slot> each : slots.entrySet()) {
            if (!each.getValue().hasSizeOf(values.get(each.getKey()))) {
                return false;
            }
        }
        return true;
    }

    Map<String, Object> newArrays() {
        Map<String, Object> arrays = new LinkedHashMap<>();
        slots.forEach((name, slot) -> arrays.put(name, slot.newArray()));
        return arrays;
    }

    /** A direct buffer with each value, and null for a port that has none. */
    ByteBuffer[] inputs(Map<String, ?> values) {
        ByteBuffer[] buffers = new ByteBuffer[slots.size()];
        int index = 0;
        for (Map.Entry<String, Slot> each : slots.entrySet()) {
            String name = each.getKey();
            buffers[index++] =
                    values.containsKey(name) ? each.getValue().input(values.get(name)) : null;
        }
        return buffers;
    }

    ByteBuffer[] outputs(Map<String, ?> values) {
        ByteBuffer[] buffers = new ByteBuffer[slots.size()];
        int index = 0;
        for (Map.Entry<String, Slot> each : slots.entrySet()) {
            buffers[index++] = each.getValue().output(values.get(each.getKey()));
        }
        return buffers;
    }

    void deliver(ByteBuffer[] buffers, Map<String, ?> values) {
        int index = 0;
        for (Map.Entry<String, Slot> each : slots.entrySet()) {
            each.getValue().deliver(buffers[index++], values.get(each.getKey()));
        }
    }

    @Override
    public String toString() {
        return list.toString();
    }
}
