"""Support vector machines that equal libsvm's to the last bit, on kernels that fits can share."""
