/* tilesmith._native: calls an exported library on NumPy arrays, through Python's limited API and its buffer protocol.
 *
 * 1. The pool is touched only under the GIL, so it needs no lock, and a fork cannot leave it half changed.
 * 2. An instance that is marked busy belongs to one call, which may then release the GIL.
 * 3. `run` converts and explains nothing. It answers None to any feed that the library does not take as it is. */
#include <Python.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <structmember.h>

#include "runtime/status.h"

typedef struct Functions {
  int (*create)(const char* weights, int threads, void** model);
  int (*share)(const void* model, int threads, void** other);
  int (*output_shapes)(const void* model, const int64_t* const* input_shapes, int64_t* const* output_shapes);
  int (*run_shaped)(void* model, const void* const* inputs, const int64_t* const* input_shapes, void* const* outputs,
                    int64_t* const* output_shapes);
  const char* (*bad_index)(const void* model, int64_t* index);
  const char* (*bad_sizes)(const void* model);
  const char* (*status_text)(int status);
  void (*destroy)(void* model);
} Functions;

/* Its objects are borrowed from Library::description. */
typedef struct Port {
  PyObject* name;
  PyObject* dtype;
  int rank;
  const char* value; /* of an input that was compiled in: its shape as int64s, and then its elements */
  Py_ssize_t value_bytes;
} Port;

typedef struct Instance {
  void* model;
  int threads;
  bool busy;
} Instance;

typedef struct Library {
  PyObject base;
  PyObject* description;
  PyObject* empty; /* numpy.empty */
  void* handle;
  Functions call;
  Port* ports; /* the library's inputs, those that were compiled in, and the outputs */
  Py_ssize_t inputs, outputs, output_dimensions;
  Instance* pool;
  Py_ssize_t instances;
  int threads, cores;
  unsigned forks; /* when the pool was made */
  PyObject* weak_references;
} Library;

_Static_assert(sizeof(Py_ssize_t) == sizeof(int64_t), "a buffer's shape is passed as it is");

static PyObject* status_error; /* its arguments are the status and a sentence */
static PyObject* dtype_word;
static unsigned forks; /* that led to this process */

static void count_fork(void) { ++forks; }

static void raise_status(int status, PyObject* text) {
  PyObject* arguments = Py_BuildValue("iN", status, text);
  if (arguments != NULL) PyErr_SetObject(status_error, arguments);
  Py_XDECREF(arguments);
}

static bool succeeded(const Library* self, int status) {
  if (status != TS_OK) raise_status(status, PyUnicode_FromString(self->call.status_text(status)));
  return status == TS_OK;
}

static bool add_instance(Library* self, void* model, int threads) {
  Instance* pool = PyMem_Realloc(self->pool, (size_t)(self->instances + 1) * sizeof(Instance));
  if (pool == NULL) {
    self->call.destroy(model);
    PyErr_NoMemory();
    return false;
  }
  self->pool = pool;
  pool[self->instances++] = (Instance){model, threads, false};
  return true;
}

/* A child of fork inherits instances without their threads, some perhaps in the middle of a call. It keeps only the
 * weights. */
static bool renew_pool(Library* self) {
  void* model = NULL;
  if (!succeeded(self, self->call.share(self->pool[0].model, self->threads, &model))) return false;
  while (self->instances > 0) self->call.destroy(self->pool[--self->instances].model);
  self->pool[self->instances++] = (Instance){model, self->threads, false};
  self->forks = forks;
  return true;
}

/* A call gets all of its threads if there are cores for them. Otherwise it has only its own, so that a crowd of
 * callers ends up with a core each. */
static int threads_for_call(const Library* self) {
  int working = 0;
  for (Py_ssize_t i = 0; i < self->instances; ++i) working += self->pool[i].busy ? self->pool[i].threads : 0;
  return working == 0 || working + self->threads <= self->cores ? self->threads : 1;
}

/* The first that suits, which has the warmest memory, or -1. */
static Py_ssize_t take_instance(Library* self) {
  if (self->forks != forks && !renew_pool(self)) return -1;
  const int threads = threads_for_call(self);
  Py_ssize_t position = 0;
  while (position < self->instances && (self->pool[position].busy || self->pool[position].threads != threads)) {
    ++position;
  }
  void* model = NULL;
  if (position == self->instances && !(succeeded(self, self->call.share(self->pool[0].model, threads, &model)) &&
                                       add_instance(self, model, threads))) {
    return -1;
  }
  self->pool[position].busy = true;
  return position;
}

static bool has_dtype(PyObject* array, PyObject* dtype) {
  PyObject* own = PyObject_GetAttr(array, dtype_word);
  const bool is_equal = own != NULL && PyObject_RichCompareBool(own, dtype, Py_EQ) == 1;
  Py_XDECREF(own);
  return is_equal;
}

static bool has_value(const Py_buffer* view, const Port* port) {
  const size_t shape_bytes = (size_t)view->ndim * sizeof(int64_t);
  return port->value_bytes == (Py_ssize_t)shape_bytes + view->len &&
         (view->ndim == 0 || memcmp(port->value, view->shape, shape_bytes) == 0) &&
         memcmp(port->value + shape_bytes, view->buf, (size_t)view->len) == 0;
}

/* If it succeeds, the view is held. It leaves no error. */
static bool view_input(PyObject* feed, const Port* port, Py_buffer* view) {
  PyObject* array = Py_XNewRef(PyDict_GetItem(feed, port->name));
  const bool is_held = array != NULL && has_dtype(array, port->dtype) && PyObject_GetBuffer(array, view, PyBUF_ND) == 0;
  Py_XDECREF(array);
  if (!is_held) {
    PyErr_Clear();
    return false;
  }
  const bool fits = view->ndim == port->rank && (uintptr_t)view->buf % (uintptr_t)view->itemsize == 0 &&
                    (port->value == NULL || has_value(view, port));
  if (!fits) PyBuffer_Release(view);
  return fits;
}

static PyObject* new_array(const Library* self, const Port* port, const int64_t* shape, void** data) {
  PyObject* sizes = PyTuple_New(port->rank);
  for (int d = 0; sizes != NULL && d < port->rank; ++d) {
    PyObject* size = PyLong_FromLongLong(shape[d]);
    if (size == NULL || PyTuple_SetItem(sizes, d, size) != 0) Py_CLEAR(sizes);
  }
  PyObject* array = sizes != NULL ? PyObject_CallFunctionObjArgs(self->empty, sizes, port->dtype, NULL) : NULL;
  Py_XDECREF(sizes);
  Py_buffer view;
  if (array == NULL || PyObject_GetBuffer(array, &view, PyBUF_WRITABLE) != 0) {
    Py_XDECREF(array);
    return NULL;
  }
  *data = view.buf;
  PyBuffer_Release(&view); /* nobody else has the array yet */
  return array;
}

/* Where data decides a size, an output's room is for the most, and the run fills only the start of it. */
static bool shrink(const Library* self, PyObject* results, Py_ssize_t output, const void* data, const int64_t* shape) {
  void* into = NULL;
  PyObject* array = new_array(self, &self->ports[self->inputs + output], shape, &into);
  Py_buffer view;
  if (array == NULL || PyObject_GetBuffer(array, &view, PyBUF_WRITABLE) != 0) {
    Py_XDECREF(array);
    return false;
  }
  memcpy(into, data, (size_t)view.len);
  PyBuffer_Release(&view);
  return PyList_SetItem(results, output, array) == 0;
}

static void raise_run_status(const Library* self, const void* model, int status) {
  int64_t index = 0;
  const char* rule = status == TS_BAD_INDEX ? self->call.bad_index(model, &index) : NULL;
  const char* detail = status > TS_BAD_SIZE ? self->call.bad_sizes(model) : NULL;
  const char* text = self->call.status_text(status);
  raise_status(status, rule != NULL     ? PyUnicode_FromFormat("%s, but is given %lld", rule, (long long)index)
                       : detail != NULL ? PyUnicode_FromFormat("%s: %s", text, detail)
                                        : PyUnicode_FromString(text));
}

static PyObject* run_on(const Library* self, void* model, const void* const* inputs, const int64_t* const* shapes) {
  const Port* ports = self->ports + self->inputs;
  int64_t dimensions[self->output_dimensions + 1];
  int64_t* output_shapes[self->outputs + 1];
  void* outputs[self->outputs + 1];
  for (Py_ssize_t i = 0, used = 0; i < self->outputs; used += ports[i++].rank) output_shapes[i] = dimensions + used;
  int status = self->call.output_shapes(model, shapes, output_shapes);
  if (status == TS_BAD_SIZE) Py_RETURN_NONE;

  PyObject* results = succeeded(self, status) ? PyList_New(self->outputs) : NULL;
  for (Py_ssize_t i = 0; results != NULL && i < self->outputs; ++i) {
    PyObject* array = new_array(self, &ports[i], output_shapes[i], &outputs[i]);
    if (array == NULL || PyList_SetItem(results, i, array) != 0) Py_CLEAR(results);
  }
  if (results == NULL) return NULL;

  int64_t room[self->output_dimensions + 1];
  memcpy(room, dimensions, (size_t)self->output_dimensions * sizeof(int64_t));
  PyThreadState* thread = PyEval_SaveThread();
  status = self->call.run_shaped(model, inputs, shapes, outputs, output_shapes);
  PyEval_RestoreThread(thread);
  if (status != TS_OK) {
    Py_DECREF(results);
    if (status == TS_BAD_SIZE) Py_RETURN_NONE;
    raise_run_status(self, model, status);
    return NULL;
  }
  for (Py_ssize_t i = 0; results != NULL && i < self->outputs; ++i) {
    const int64_t* shape = output_shapes[i];
    const bool is_full = memcmp(shape, room + (shape - dimensions), (size_t)ports[i].rank * sizeof(int64_t)) == 0;
    if (!is_full && !shrink(self, results, i, outputs[i], shape)) Py_CLEAR(results);
  }
  return results;
}

static PyObject* run_views(Library* self, const Py_buffer* views) {
  const void* inputs[self->inputs + 1];
  const int64_t* shapes[self->inputs + 1];
  for (Py_ssize_t i = 0; i < self->inputs; ++i) {
    inputs[i] = views[i].buf;
    shapes[i] = (const int64_t*)views[i].shape;
  }
  const Py_ssize_t position = take_instance(self);
  if (position < 0) return NULL;
  PyObject* results = run_on(self, self->pool[position].model, inputs, shapes);
  self->pool[position].busy = false;
  return results;
}

static PyObject* library_run(PyObject* object, PyObject* feed) {
  Library* self = (Library*)object;
  const Py_ssize_t count = self->inputs;
  if (!PyDict_Check(feed) || PyDict_Size(feed) != count) Py_RETURN_NONE;
  Py_buffer views[count + 1];
  Py_ssize_t held = 0;
  while (held < count && view_input(feed, &self->ports[held], &views[held])) ++held;
  PyObject* results = held == count ? run_views(self, views) : Py_NewRef(Py_None);
  while (held > 0) PyBuffer_Release(&views[--held]);
  return results;
}

static PyObject* library_instances(PyObject* object, PyObject* Py_UNUSED(nothing)) {
  return PyLong_FromSsize_t(((Library*)object)->instances);
}

static bool read_ports(Library* self, PyObject* inputs, PyObject* outputs) {
  self->inputs = PyTuple_Size(inputs);
  self->outputs = PyTuple_Size(outputs);
  if (self->inputs < 0 || self->outputs < 0) return false;
  self->ports = PyMem_Calloc((size_t)(self->inputs + self->outputs + 1), sizeof(Port));
  if (self->ports == NULL) return PyErr_NoMemory() != NULL;
  for (Py_ssize_t i = 0; i < self->inputs + self->outputs; ++i) {
    Port* port = &self->ports[i];
    const bool is_input = i < self->inputs;
    PyObject* row = is_input ? PyTuple_GetItem(inputs, i) : PyTuple_GetItem(outputs, i - self->inputs);
    if (!PyArg_ParseTuple(row, "UOi|y#", &port->name, &port->dtype, &port->rank, &port->value, &port->value_bytes)) {
      return false;
    }
    if (!is_input) self->output_dimensions += port->rank;
  }
  return true;
}

static bool find(const Library* self, const char* prefix, const char* name, void* function) {
  char symbol[160];
  snprintf(symbol, sizeof symbol, "%s_%s", prefix, name);
  void* address = dlsym(self->handle, symbol);
  if (address == NULL) PyErr_Format(PyExc_OSError, "the library has no %s", symbol);
  memcpy(function, (const void*)&address, sizeof address);
  return address != NULL;
}

static bool open_library(Library* self, const char* path, const char* prefix, const char* weights, bool mapped) {
  self->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (self->handle == NULL) return PyErr_Format(PyExc_OSError, "%s", dlerror()) != NULL;
  Functions* call = &self->call;
  if (!find(self, prefix, mapped ? "create_mapped" : "create", (void*)&call->create) ||
      !find(self, prefix, "share", (void*)&call->share) ||
      !find(self, prefix, "output_shapes", (void*)&call->output_shapes) ||
      !find(self, prefix, "run_shaped", (void*)&call->run_shaped) ||
      !find(self, prefix, "bad_index", (void*)&call->bad_index) ||
      !find(self, prefix, "bad_sizes", (void*)&call->bad_sizes) ||
      !find(self, prefix, "status_text", (void*)&call->status_text) ||
      !find(self, prefix, "destroy", (void*)&call->destroy)) {
    return false;
  }
  void* model = NULL;
  PyThreadState* thread = PyEval_SaveThread();
  const int status = call->create(weights, self->threads, &model);
  PyEval_RestoreThread(thread);
  self->forks = forks;
  return succeeded(self, status) && add_instance(self, model, self->threads);
}

static PyObject* library_new(PyTypeObject* type, PyObject* arguments, PyObject* Py_UNUSED(keywords)) {
  Library* self = (Library*)PyType_GenericAlloc(type, 0);
  if (self == NULL) return NULL;
  self->description = Py_NewRef(arguments);
  const char *path = NULL, *prefix = NULL, *weights = NULL;
  PyObject *inputs = NULL, *outputs = NULL;
  int mapped = 0;
  if (!PyArg_ParseTuple(arguments, "ysypiiOOO", &path, &prefix, &weights, &mapped, &self->threads, &self->cores,
                        &inputs, &outputs, &self->empty) ||
      !read_ports(self, inputs, outputs) || !open_library(self, path, prefix, weights, mapped != 0)) {
    Py_DECREF(self);
    return NULL;
  }
  return (PyObject*)self;
}

/* A call holds a reference, so none is in progress. */
static void library_free(PyObject* object) {
  Library* self = (Library*)object;
  if (self->weak_references != NULL) PyObject_ClearWeakRefs(object);
  for (Py_ssize_t i = 0; i < self->instances; ++i) self->call.destroy(self->pool[i].model);
  if (self->handle != NULL) dlclose(self->handle);
  PyMem_Free(self->pool);
  PyMem_Free(self->ports);
  Py_XDECREF(self->description);
  PyTypeObject* type = Py_TYPE(object);
  PyObject_Free(object);
  Py_DECREF(type);
}

static PyMethodDef library_methods[] = {
    {"run", library_run, METH_O, "The outputs for a dict of dense arrays, or None if the library does not take it."},
    {"instances", library_instances, METH_NOARGS, "How many instances the pool has."},
    {NULL, NULL, 0, NULL}};

static PyMemberDef library_members[] = {
    {"__weaklistoffset__", T_PYSSIZET, offsetof(Library, weak_references), READONLY, NULL}, {NULL, 0, 0, 0, NULL}};

static PyType_Slot library_slots[] = {{Py_tp_new, (void*)library_new},
                                      {Py_tp_dealloc, (void*)library_free},
                                      {Py_tp_methods, library_methods},
                                      {Py_tp_members, library_members},
                                      {0, NULL}};

static PyType_Spec library_spec = {"tilesmith._native.Library", sizeof(Library), 0, Py_TPFLAGS_DEFAULT, library_slots};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tilesmith._native", .m_size = -1};

PyMODINIT_FUNC PyInit__native(void) { /* NOLINT(readability-identifier-naming, bugprone-reserved-identifier) */
  if (pthread_atfork(NULL, NULL, count_fork) != 0) return PyErr_NoMemory();
  PyObject* module = PyModule_Create(&definition);
  PyObject* library = PyType_FromSpec(&library_spec);
  status_error = PyErr_NewException("tilesmith._native.StatusError", NULL, NULL);
  dtype_word = PyUnicode_InternFromString("dtype");
  if (module == NULL || dtype_word == NULL || PyModule_AddObjectRef(module, "Library", library) != 0 ||
      PyModule_AddObjectRef(module, "StatusError", status_error) != 0 ||
      PyModule_AddStringConstant(module, "version", TILESMITH_VERSION) != 0 ||
      PyModule_AddIntConstant(module, "BAD_INDEX", TS_BAD_INDEX) != 0 ||
      PyModule_AddIntConstant(module, "NO_MEMORY", TS_NO_MEMORY) != 0 ||
      PyModule_AddIntConstant(module, "NO_THREADS", TS_NO_THREADS) != 0) {
    Py_CLEAR(module);
  }
  Py_XDECREF(library);
  return module;
}
