package nnconv.android;

import java.lang.reflect.Array;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** Carries one port's value between the caller's array or buffer and native memory. */
final class Slot {
    final Port port;
    private ByteBuffer staging;

    Slot(Port port) {
        this.port = port;
    }

    Object newArray() {
        return Array.newInstance(port.getType().element, port.getElementCount());
    }

    boolean hasSizeOf(Object value) {
        if (value instanceof ByteBuffer) {
            return ((ByteBuffer) value).remaining() == port.getByteCount();
        }
        return value != null && value.getClass().isArray()
                && Array.getLength(value) == port.getElementCount();
    }

    /** A direct buffer that holds the input. */
    ByteBuffer input(Object value) {
        ByteBuffer direct = directFor(value);
        if (direct != staging) {
            return direct;
        } else if (value instanceof float[]) {
            direct.asFloatBuffer().put((float[]) value);
        } else if (value instanceof double[]) {
            direct.asDoubleBuffer().put((double[]) value);
        } else if (value instanceof short[]) {
            direct.asShortBuffer().put((short[]) value);
        } else if (value instanceof int[]) {
            direct.asIntBuffer().put((int[]) value);
        } else if (value instanceof long[]) {
            direct.asLongBuffer().put((long[]) value);
        } else if (value instanceof byte[]) {
            direct.duplicate().put((byte[]) value);
        } else if (value instanceof boolean[]) {
            boolean[] flags = (boolean[]) value;
            for (int index = 0; index < flags.length; index++) {
                direct.put(index, (byte) (flags[index] ? 1 : 0));
            }
        } else {
            direct.duplicate().put(((ByteBuffer) value).duplicate());
        }
        return direct;
    }

    /** A direct buffer to take the output, which {@link #deliver} then hands on. */
    ByteBuffer output(Object value) {
        if (value instanceof ByteBuffer && ((ByteBuffer) value).isReadOnly()) {
            throw new NnconvException("the buffer for " + port + " is read-only");
        }
        return directFor(value);
    }

    void deliver(ByteBuffer direct, Object value) {
        if (direct != staging) {
            return;
        } else if (value instanceof float[]) {
            direct.asFloatBuffer().get((float[]) value);
        } else if (value instanceof double[]) {
            direct.asDoubleBuffer().get((double[]) value);
        } else if (value instanceof short[]) {
            direct.asShortBuffer().get((short[]) value);
        } else if (value instanceof int[]) {
            direct.asIntBuffer().get((int[]) value);
        } else if (value instanceof long[]) {
            direct.asLongBuffer().get((long[]) value);
        } else if (value instanceof byte[]) {
            direct.duplicate().get((byte[]) value);
        } else if (value instanceof boolean[]) {
            boolean[] flags = (boolean[]) value;
            for (int index = 0; index < flags.length; index++) {
                flags[index] = direct.get(index) != 0;
            }
        } else {
            ((ByteBuffer) value).duplicate().put(direct.duplicate());
        }
    }

    /** The caller's own buffer if it is direct, or else ours. */
    private ByteBuffer directFor(Object value) {
        Port.Type type = port.getType();
        if (value instanceof ByteBuffer) {
            ByteBuffer buffer = (ByteBuffer) value;
            require(buffer.remaining() == port.getByteCount(),
                    port.getByteCount() + " bytes, but the buffer has " + buffer.remaining());
            require(type.size == 1 || buffer.order() == ByteOrder.nativeOrder(),
                    "a buffer in native byte order");
            if (buffer.isDirect()) {
                return buffer.slice();
            }
        } else {
            require(value != null && value.getClass().getComponentType() == type.element
                            && Array.getLength(value) == port.getElementCount(),
                    "a " + type.element + "[" + port.getElementCount() + "] or a ByteBuffer");
        }
        if (staging == null) {
            staging = ByteBuffer.allocateDirect(port.getByteCount()).order(ByteOrder.nativeOrder());
        }
        return staging;
    }

    private void require(boolean condition, String what) {
        if (!condition) {
            throw new NnconvException(port + " needs " + what);
        }
    }
}
