use runnel_cpu::{CellInput, Function, Operation, Recurrence, RecurrentWeights, Routine};

use crate::{assert_sums_close, for_each_case, pick, random_values};

/// `h = tanh(first gate + x) * m + c`, `c = last gate * m`, and `h` as a sequence.
fn cell() -> Routine {
    let mut operations: Vec<_> = (0..5).map(|source| (Operation::Load(source), vec![])).collect();
    operations.extend([
        (Operation::Add, vec![0, 3]),
        (Operation::Function(Function::Tanh), vec![5]),
        (Operation::Mul, vec![6, 4]),
        (Operation::Add, vec![7, 2]),
        (Operation::Mul, vec![1, 4]),
    ]);
    Routine::new(&operations, &[8, 9, 8]).unwrap()
}

#[test]
fn a_loop_gives_what_its_steps_do_one_by_one() {
    for_each_case(12, |cpu, rng| {
        let (steps, rows) = (pick(rng, &[0, 1, 2, 7]), pick(rng, &[0, 1, 1, 2, 7]));
        let (units, gates) = (pick(rng, &[1, 9, 32, 70, 131]), rng.usize(1..5));
        let (len, width) = (rows * units, gates * units);
        let matrix: Vec<_> =
            random_values(rng, units * width).iter().map(|x| x / units as f32).collect();
        let weights = RecurrentWeights::new(cpu.pool, &matrix, units, gates).unwrap();
        let mut unpacked = vec![0.0; matrix.len()];
        weights.unpack(&mut unpacked);
        assert_eq!(unpacked, matrix);

        let [x, m, mut h, mut c] =
            [steps * len, steps * rows, len, len].map(|len| random_values(rng, len));
        let widen = |values: &[f32]| Vec::from_iter(values.iter().copied().map(f64::from));
        let (mut expected_h, mut expected_c, mut expected_all) = (widen(&h), widen(&c), vec![]);
        for step in 0..steps {
            let before = expected_h.clone();
            for element in 0..len {
                let (row, unit) = (element / units, element % units);
                let term = |gate, k| {
                    before[row * units + k] * f64::from(matrix[k * width + gate * units + unit])
                };
                let gate = |gate| (0..units).map(|k| term(gate, k)).sum::<f64>();
                let (x, m) = (f64::from(x[step * len + element]), f64::from(m[step * rows + row]));
                expected_h[element] = (gate(0) + x).tanh() * m + expected_c[element];
                expected_c[element] = gate(gates - 1) * m;
            }
            expected_all.extend_from_slice(&expected_h);
        }

        let inputs = [
            CellInput::Gate(0),
            CellInput::Gate(gates - 1),
            CellInput::State(1),
            CellInput::Given { data: &x, strides: [len, units, 1] },
            CellInput::Given { data: &m, strides: [rows, 1, 0] },
        ];
        let recurrence =
            Recurrence { steps, rows, weights: &weights, cell: &cell(), inputs: &inputs };
        let mut all = vec![9.0; steps * len];
        cpu.recur(recurrence, &mut [&mut h, &mut c], &mut [&mut all]).unwrap();
        assert_sums_close(&h, &expected_h, steps);
        assert_sums_close(&c, &expected_c, steps);
        assert_sums_close(&all, &expected_all, steps);
    });
}
