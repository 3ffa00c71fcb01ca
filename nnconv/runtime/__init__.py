"""The bundled executor: NNAPI's objects and states, its kernels and its devices."""
