/* The native methods of nnconv.android.Native. */
#include <jni.h>
#include <stdlib.h>
#include <string.h>

#include "nnconv.h"

#define METHOD(result, name) JNIEXPORT result JNICALL Java_nnconv_android_Native_##name
#define TO_JAVA(pointer) ((jlong)(intptr_t)(pointer))
#define FROM_JAVA(handle) ((void *)(intptr_t)(handle))

static const nnconv_error NO_MEMORY = {NNCONV_SYSTEM_FAILED, 0, "out of memory"};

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

static jobject new_port(JNIEnv *env, const nnconv_port *port) {
    const jbyteArray name = port ? new_bytes(env, port->name, strlen(port->name)) : NULL;
    const jintArray shape = name ? (*env)->NewIntArray(env, (jsize)port->rank) : NULL;
    if (!shape) return NULL;
    (*env)->SetIntArrayRegion(env, shape, 0, (jsize)port->rank, (const jint *)port->shape);
    const jvalue arguments[] = {
        {.l = name},        {.i = (jint)port->type}, {.l = shape},
        {.f = port->scale}, {.i = port->zero_point}, {.j = (jlong)port->varying_axes}};
    return new_object(env, "nnconv/android/Port", "([BI[IFIJ)V", arguments);
}

METHOD(jobject, port)(JNIEnv *env, jclass owner, jlong entry, jint kind, jint index) {
    static const nnconv_port *(*const GETTERS[])(const nnconv_program *, uint32_t) = {
        nnconv_input, nnconv_noise, nnconv_output, nnconv_state_port};
    (void)owner;
    return new_port(env, GETTERS[kind](FROM_JAVA(entry), (uint32_t)index));
}

METHOD(jobject, lastOutput)(JNIEnv *env, jclass owner, jlong session, jint index) {
    (void)owner;
    return new_port(env, nnconv_last_output(FROM_JAVA(session), (uint32_t)index));
}

METHOD(jlong, entry)(JNIEnv *env, jclass owner, jlong program, jint index) {
    (void)env, (void)owner;
    return TO_JAVA(nnconv_entry(FROM_JAVA(program), (uint32_t)index));
}

METHOD(jbyteArray, entryName)(JNIEnv *env, jclass owner, jlong entry) {
    const char *name = nnconv_entry_name(FROM_JAVA(entry));
    (void)owner;
    return new_bytes(env, name, strlen(name));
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

/* `devices` holds its names one after another, each with its NUL. */
METHOD(jlong, createSession)(JNIEnv *env, jclass owner, jlong program, jbyteArray library,
                             jbyteArray devices, jint device_count, jbyteArray cache_dir,
                             jint preference, jint priority, jlong compile_timeout, jlong timeout,
                             jlong loop_timeout, jlong seed, jboolean relax_float16,
                             jboolean burst) {
    const char *names = borrow(env, devices), *name = names;
    const char **list = calloc((size_t)device_count + 1, sizeof *list);
    for (jint index = 0; list && name && index < device_count; index++, name += strlen(name) + 1)
        list[index] = name;
    const nnconv_options options = {
        .library = borrow(env, library),
        .devices = list,
        .seed = (uint64_t)seed,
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
    if (!(*env)->ExceptionCheck(env)) {
        error = NO_MEMORY;
        throw_if(env,
                 list ? nnconv_session_create(FROM_JAVA(program), &options, &session, &error)
                      : error.status,
                 &error);
    }
    free(list);
    give_back(env, library, options.library);
    give_back(env, devices, names);
    give_back(env, cache_dir, options.cache_dir);
    return TO_JAVA(session);
}

METHOD(jstring, ignoredOption)(JNIEnv *env, jclass owner, jlong session, jint index) {
    const char *name = nnconv_ignored_option(FROM_JAVA(session), (uint32_t)index);
    (void)owner;
    return name ? (*env)->NewStringUTF(env, name) : NULL;
}

METHOD(void, compile)(JNIEnv *env, jclass owner, jlong session, jlong entry) {
    nnconv_error error;
    (void)owner;
    throw_if(env, nnconv_compile(FROM_JAVA(session), FROM_JAVA(entry), &error), &error);
}

/* The caller frees them. A null buffer has no data. */
static nnconv_buffer *buffers_of(JNIEnv *env, jobjectArray directs) {
    const jsize count = (*env)->GetArrayLength(env, directs);
    nnconv_buffer *buffers = calloc((size_t)count + 1, sizeof *buffers);
    for (jsize index = 0; buffers && index < count; index++) {
        const jobject direct = (*env)->GetObjectArrayElement(env, directs, index);
        if (direct) buffers[index] = memory_of(env, direct);
        (*env)->DeleteLocalRef(env, direct);
    }
    return buffers;
}

METHOD(void, run)(JNIEnv *env, jclass owner, jlong session, jlong entry, jobjectArray inputs,
                  jobjectArray noise, jobjectArray outputs) {
    nnconv_buffer *taken = buffers_of(env, inputs), *fed = buffers_of(env, noise),
                  *given = buffers_of(env, outputs);
    nnconv_error error = NO_MEMORY;
    nnconv_status status = error.status;
    (void)owner;
    if (taken && fed && given)
        status = nnconv_run_entry(FROM_JAVA(session), FROM_JAVA(entry), taken, fed, given, &error);
    free(taken);
    free(fed);
    free(given);
    throw_if(env, status, &error);
}

METHOD(void, copyState)(JNIEnv *env, jclass owner, jlong session, jobjectArray states,
                        jboolean inward) {
    nnconv_buffer *buffers = buffers_of(env, states);
    nnconv_error error = NO_MEMORY;
    nnconv_status status = error.status;
    (void)owner;
    if (buffers)
        status =
            (inward ? nnconv_set_state : nnconv_get_state)(FROM_JAVA(session), buffers, &error);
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
