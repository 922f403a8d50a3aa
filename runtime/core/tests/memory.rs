//! Arenas, and weights that live in packed form.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use runnel_core::{Arena, DType, Tensor};

fn address(tensor: &Tensor) -> *const u8 {
    tensor.as_bytes().unwrap().as_ptr()
}

#[test]
fn an_arena_hands_memory_on_but_never_while_it_is_shared() {
    Arena::default().serve(|| {
        let first = Tensor::vector(&[7_u8; 1000]).unwrap();
        let (held, at) = (first.clone(), address(&first));
        drop(first);
        let other = Tensor::zeros(DType::F32, &[2000]).unwrap();
        assert_ne!(address(&Tensor::zeros(DType::U8, &[1000]).unwrap()), at);
        drop((held, other));
        let again = Tensor::zeros(DType::F32, &[200]).unwrap();
        assert_eq!((address(&again), again.as_slice().unwrap()), (at, &[0.0_f32; 200][..]));
        drop(again);
    });
}

#[test]
fn recycled_memory_has_no_stale_bools_and_nothing_derived() {
    Arena::default().serve(|| {
        Tensor::vector(&[7_u8; 64]).unwrap().derived(&[], || Ok("old")).unwrap();
        let bytes = Tensor::for_overwrite(DType::U8, &[64]).unwrap();
        assert_eq!(*bytes.derived(&[], || Ok("new")).unwrap(), "new");
        drop(bytes);
        assert!(Tensor::for_overwrite(DType::Bool, &[64]).unwrap().as_slice::<bool>().is_ok());
    });
}

#[test]
fn an_arena_stays_bounded_and_gives_back_what_it_no_longer_uses() {
    let mut arena = Arena::default();
    arena.serve(|| (1..=100).for_each(|n| drop(Tensor::for_overwrite(DType::U8, &[n << 20]))));
    assert!((100 << 20..200 << 20).contains(&arena.spare_bytes()), "{}", arena.spare_bytes());
    (0..20).for_each(|_| arena.serve(|| ()));
    assert_eq!(arena.spare_bytes(), 0);
}

#[test]
fn repacked_weights_come_back_whole_when_they_are_read_or_written() {
    let values: Vec<_> = (0..4096_u16).map(f32::from).collect();
    let unpackings = Arc::new(AtomicUsize::new(0));
    let packed_weights = || {
        let (weights, count) =
            (Tensor::vector(&values).unwrap().into_weights(), unpackings.clone());
        let reversed = |floats: &[f32]| Ok(floats.iter().rev().copied().collect::<Vec<_>>());
        let unpack = move |packed: &Vec<f32>, floats: &mut [f32]| {
            count.fetch_add(1, Ordering::Relaxed);
            floats.copy_from_slice(packed);
            floats.reverse();
        };
        assert_eq!(weights.repacked(&[], reversed, unpack).unwrap()[0], 4095.0);
        weights
    };
    let mut weights = packed_weights();
    assert!(weights.peek_floats(|floats| Ok(floats == values)).unwrap());
    assert_eq!(weights.as_slice::<f32>().unwrap(), values);
    assert_eq!(weights.as_slice::<f32>().unwrap(), values);
    assert_eq!(unpackings.load(Ordering::Relaxed), 2, "a peek keeps nothing, and a read does");

    weights = packed_weights();
    weights.as_mut_slice::<f32>().unwrap()[0] = -1.0;
    assert_eq!(weights.as_slice::<f32>().unwrap()[..2], [-1.0, 1.0]);
}
