package nnconv.android;

import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

/** An NNAPI device, whose name {@link Options#device} takes. */
public final class Device {
    /** In the order of NNAPI's {@code DeviceTypeCode}. */
    public enum Type { UNKNOWN, OTHER, CPU, GPU, ACCELERATOR }

    private final String name;
    private final Type type;
    private final long featureLevel;

    Device(byte[] name, int type, long featureLevel) {
        this.name = new String(name, StandardCharsets.UTF_8);
        this.type = type >= 0 && type < Type.values().length ? Type.values()[type] : Type.UNKNOWN;
        this.featureLevel = featureLevel;
    }

    /** Empty below API level 29, where NNAPI does not name its devices. */
    public static List<Device> list() {
        List<Device> devices = new ArrayList<>();
        for (Device device; (device = Native.device(devices.size())) != null; ) {
            devices.add(device);
        }
        return devices;
    }

    public String getName() {
        return name;
    }

    public Type getType() {
        return type;
    }

    public long getFeatureLevel() {
        return featureLevel;
    }

    @Override
    public String toString() {
        return name + " (" + type + ", feature level " + featureLevel + ")";
    }
}
