//! What recorded cases cannot show of the product, convolution, pooling and nn ops.

mod decoders;
mod eager;
mod images;
mod shapes;
mod weights;
