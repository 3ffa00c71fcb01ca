package nnconv.android;

import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/** An input or output as the source model has it, in row-major order. */
public final class Port {
    /** Unsigned and float16 values travel as their bits, in the array type of the same width. */
    public enum Type {
        BOOL(boolean.class, 1),
        INT8(byte.class, 1),
        UINT8(byte.class, 1),
        INT16(short.class, 2),
        UINT16(short.class, 2),
        INT32(int.class, 4),
        UINT32(int.class, 4),
        INT64(long.class, 8),
        UINT64(long.class, 8),
        FLOAT16(short.class, 2),
        FLOAT32(float.class, 4),
        FLOAT64(double.class, 8);

        final Class<?> element;
        final int size;

        Type(Class<?> element, int size) {
            this.element = element;
            this.size = size;
        }
    }

    private final String name;
    private final Type type;
    private final int[] shape;
    private final float scale;
    private final int zeroPoint;
    private final long varyingAxes;

    Port(byte[] name, int type, int[] shape, float scale, int zeroPoint, long varyingAxes) {
        this.name = new String(name, StandardCharsets.UTF_8);
        this.type = Type.values()[type];
        this.shape = shape;
        this.scale = scale;
        this.zeroPoint = zeroPoint;
        this.varyingAxes = varyingAxes;
    }

    public String getName() {
        return name;
    }

    public Type getType() {
        return type;
    }

    public int[] getShape() {
        return shape.clone();
    }

    /** Whether the shape is only a bound on this axis; see {@link Session#getLastOutput}. */
    public boolean varies(int axis) {
        return (varyingAxes >>> axis & 1) != 0;
    }

    /** 0 unless it is quantized. */
    public float getScale() {
        return scale;
    }

    public int getZeroPoint() {
        return zeroPoint;
    }

    public int getElementCount() {
        return Arrays.stream(shape).reduce(1, Math::multiplyExact);
    }

    public int getByteCount() {
        return Math.multiplyExact(getElementCount(), type.size);
    }

    @Override
    public String toString() {
        return "'" + name + "': " + type + Arrays.toString(shape);
    }
}
