//! Matrix products, convolution, vector maths and a thread pool, on plain slices.
