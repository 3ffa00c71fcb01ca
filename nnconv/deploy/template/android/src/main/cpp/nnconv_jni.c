/* The native methods of nnconv.android.Native. */
#include <jni.h>
#include <stdlib.h>
#include <string.h>

#include "nnconv.h"

#define METHOD(result, name) JNIEXPORT result JNICALL Java_nnconv_android_Native_##name
#define TO_JAVA(pointer) ((jlong)(intptr_t)(pointer))
#define FROM_JAVA(handle) ((void *)(intptr_t)(handle))

static jbyteArray new_bytes(JNIEnv *env, const void *data, size_t size) {
    const jbyteArray bytes = (*env)->NewByteArray(env, (jsize)size);
    if (bytes) (*env)->SetByteArrayRegion(env, bytes, 0, (jsize)size, data);
    return bytes;
}

/* No JNI call may follow a failed one, whose exception is pending. */
static const char *borrow(JNIEnv *env, jbyteArray text) {
    if (!text || (*env)->ExceptionCheck(env)) return NULL;
    return (const char *)(*env)->GetByteArrayElements(env, text, NULL);
}

static void give_back(JNIEnv *env, jbyteArray text, const char *borrowed) {
    if (borrowed) (*env)->ReleaseByteArrayElements(env, text, (jbyte *)borrowed, JNI_ABORT);
}

static jobject new_object(JNIEnv *env, const char *name, const char *signature,
                          const jvalue *arguments) {
    const jclass type = (*env)->FindClass(env, name);
    const jmethodID constructor = type ? (*env)->GetMethodID(env, type, "<init>", signature) : NULL;
    return constructor ? (*env)->NewObjectA(env, type, constructor, arguments) : NULL;
}

static void throw_if(JNIEnv *env, nnconv_status status, const nnconv_error *error) {
    if (!status) return;
    const jbyteArray message = new_bytes(env, error->message, strlen(error->message));
    if (!message) return;
    const jvalue arguments[] = {{.i = (jint)status}, {.i = error->nnapi_result}, {.l = message}};
    const jobject failure = new_object(env, "nnconv/android/NnconvException", "(II[B)V", arguments);
    if (failure) (*env)->Throw(env, failure);
}

METHOD(jlong, openPath)(JNIEnv *env, jclass owner, jbyteArray path) {
    nnconv_program *program = NULL;
    nnconv_error error;
    const char *text = borrow(env, path);
    (void)owner;
    if (text) throw_if(env, nnconv_open_path(text, &program, &error), &error);
    give_back(env, path, text);
    return TO_JAVA(program);
}

METHOD(jlong, openDescriptor)(JNIEnv *env, jclass owner, jint descriptor, jlong offset,
                              jlong length) {
    nnconv_program *program;
    nnconv_error error;
    (void)owner;
    throw_if(env, nnconv_open_descriptor(descriptor, offset, length, &program, &error), &error);
    return TO_JAVA(program);
}

static nnconv_buffer memory_of(JNIEnv *env, jobject direct) {
    return (nnconv_buffer){(*env)->GetDirectBufferAddress(env, direct),
                           (size_t)(*env)->GetDirectBufferCapacity(env, direct)};
}

METHOD(jlong, openMemory)(JNIEnv *env, jclass owner, jobject direct) {
    const nnconv_buffer memory = memory_of(env, direct);
    nnconv_program *program;
    nnconv_error error;
    (void)owner;
    throw_if(env, nnconv_open_memory(memory.data, memory.size, &program, &error), &error);
    return TO_JAVA(program);
}

METHOD(jobject, port)(JNIEnv *env, jclass owner, jlong program, jboolean is_input, jint index) {
    const nnconv_port *port =
        (is_input ? nnconv_input : nnconv_output)(FROM_JAVA(program), (uint32_t)index);
    (void)owner;
    const jbyteArray name = port ? new_bytes(env, port->name, strlen(port->name)) : NULL;
    const jintArray shape = name ? (*env)->NewIntArray(env, (jsize)port->rank) : NULL;
    if (!shape) return NULL;
    (*env)->SetIntArrayRegion(env, shape, 0, (jsize)port->rank, (const jint *)port->shape);
    const jvalue arguments[] = {{.l = name},
                                {.i = (jint)port->type},
                                {.l = shape},
                                {.f = port->scale},
                                {.i = port->zero_point}};
    return new_object(env, "nnconv/android/Port", "([BI[IFI)V", arguments);
}

METHOD(jobject, device)(JNIEnv *env, jclass owner, jint index) {
    nnconv_device devices[64];
    const uint32_t capacity = sizeof devices / sizeof *devices;
    uint32_t count;
    nnconv_error error;
    const nnconv_status status = nnconv_list_devices(NULL, devices, capacity, &count, &error);
    (void)owner;
    throw_if(env, status, &error);
    if (status || (uint32_t)index >= count || (uint32_t)index >= capacity) return NULL;
    const nnconv_device *device = &devices[index];
    const jbyteArray name = new_bytes(env, device->name, strlen(device->name));
    const jvalue arguments[] = {{.l = name}, {.i = device->type}, {.j = device->feature_level}};
    return name ? new_object(env, "nnconv/android/Device", "([BIJ)V", arguments) : NULL;
}

METHOD(jbyteArray, metadata)(JNIEnv *env, jclass owner, jlong program, jbyteArray name) {
    size_t size = 0;
    const char *text = borrow(env, name);
    const void *content = text ? nnconv_metadata(FROM_JAVA(program), text, &size) : NULL;
    (void)owner;
    give_back(env, name, text);
    return content ? new_bytes(env, content, size) : NULL;
}

METHOD(jlong, createSession)(JNIEnv *env, jclass owner, jlong program, jbyteArray library,
                             jbyteArray device, jbyteArray cache_dir, jint preference,
                             jint priority, jlong compile_timeout, jlong timeout,
                             jlong loop_timeout, jboolean relax_float16, jboolean burst) {
    const nnconv_options options = {
        .library = borrow(env, library),
        .device = borrow(env, device),
        .cache_dir = borrow(env, cache_dir),
        .preference = (nnconv_preference)preference,
        .priority = (nnconv_priority)priority,
        .compile_timeout_ns = (uint64_t)compile_timeout,
        .timeout_ns = (uint64_t)timeout,
        .loop_timeout_ns = (uint64_t)loop_timeout,
        .relax_float16 = relax_float16,
        .no_burst = !burst,
    };
    nnconv_session *session = NULL;
    nnconv_error error;
    (void)owner;
    if (!(*env)->ExceptionCheck(env))
        throw_if(env, nnconv_session_create(FROM_JAVA(program), &options, &session, &error),
                 &error);
    give_back(env, library, options.library);
    give_back(env, device, options.device);
    give_back(env, cache_dir, options.cache_dir);
    return TO_JAVA(session);
}

METHOD(jstring, ignoredOption)(JNIEnv *env, jclass owner, jlong session, jint index) {
    const char *name = nnconv_ignored_option(FROM_JAVA(session), (uint32_t)index);
    (void)owner;
    return name ? (*env)->NewStringUTF(env, name) : NULL;
}

METHOD(void, run)(JNIEnv *env, jclass owner, jlong session, jobjectArray directs,
                  jint input_count) {
    const jsize count = (*env)->GetArrayLength(env, directs);
    nnconv_buffer *buffers = calloc((size_t)count + 1, sizeof *buffers);
    nnconv_error error = {NNCONV_SYSTEM_FAILED, 0, "out of memory"};
    nnconv_status status = error.status;
    (void)owner;
    for (jsize index = 0; buffers && index < count; index++) {
        const jobject direct = (*env)->GetObjectArrayElement(env, directs, index);
        buffers[index] = memory_of(env, direct);
        (*env)->DeleteLocalRef(env, direct);
    }
    if (buffers) status = nnconv_run(FROM_JAVA(session), buffers, buffers + input_count, &error);
    free(buffers);
    throw_if(env, status, &error);
}

METHOD(void, reset)(JNIEnv *env, jclass owner, jlong session) {
    (void)env, (void)owner;
    nnconv_reset(FROM_JAVA(session));
}

METHOD(void, close)(JNIEnv *env, jclass owner, jlong program, jlong session) {
    (void)env, (void)owner;
    nnconv_session_free(FROM_JAVA(session));
    nnconv_close(FROM_JAVA(program));
}
