//! Fourier transforms, and the audio features that are built on them.

mod features;
mod fourier;
mod wav;

use runnel_core::Op;

pub(crate) const OPS: &[Op] = &[
    fourier::FFT,
    fourier::IFFT,
    fourier::RFFT,
    fourier::IRFFT,
    features::AUDIO_SPECTROGRAM,
    features::MFCC,
    wav::DECODE_WAV,
];
