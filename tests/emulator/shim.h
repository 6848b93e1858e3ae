/* Each exported function hands its name and its arguments to `emulator.entry`, in this process.
   All arguments are integers or pointers, so one prototype with enough words serves every one. */

int PyGILState_Ensure(void);
void PyGILState_Release(int);
void *PyImport_ImportModule(const char *);
void *PyObject_GetAttrString(void *, const char *);
void *PyLong_AsVoidPtr(void *);
void PyErr_Print(void);
void abort(void);

static long (*dispatch)(const char *, long *);

static long enter(const char *name, long *words) {
    if (!dispatch) {
        int state = PyGILState_Ensure();
        void *module = PyImport_ImportModule("emulator.entry");
        if (!module) {
            PyErr_Print();
            abort();
        }
        dispatch = PyLong_AsVoidPtr(PyObject_GetAttrString(module, "ADDRESS"));
        PyGILState_Release(state);
    }
    return dispatch(name, words);
}

#define SIX(T, x) T x##0, T x##1, T x##2, T x##3, T x##4, T x##5
#define WORDS(T) SIX(T, a), SIX(T, b), SIX(T, c), SIX(T, d)
#define FORWARD(name) long name(WORDS(long)) { return enter(#name, (long[]){WORDS()}); }
