package android.content.res;

import java.io.Closeable;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.IOException;
import java.lang.reflect.Field;

/** A stand-in for Android's class, and for its ParcelFileDescriptor. */
public final class AssetFileDescriptor implements Closeable {
    private final FileInputStream file;
    private final long offset;
    private final long length;

    AssetFileDescriptor(FileInputStream file, long offset, long length) {
        this.file = file;
        this.offset = offset;
        this.length = length;
    }

    public AssetFileDescriptor getParcelFileDescriptor() {
        return this;
    }

    public int getFd() {
        try {
            Field number = FileDescriptor.class.getDeclaredField("fd");
            number.setAccessible(true);
            return number.getInt(file.getFD());
        } catch (ReflectiveOperationException | IOException failure) {
            throw new AssertionError(failure);
        }
    }

    public long getStartOffset() {
        return offset;
    }

    public long getLength() {
        return length;
    }

    @Override
    public void close() throws IOException {
        file.close();
    }
}
