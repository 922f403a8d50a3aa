//! Running prepared ops, and moving tensors between devices.

use std::sync::Arc;
use std::time::SystemTime;

use runnel_core::{
    Attrs, Code, DType, Error, Kernel, KernelContext, KernelSetup, Result, Tensor, ensure, error,
    invalid, log_listeners,
};
use smallvec::{SmallVec, smallvec};

use super::call::Call;
use super::executor::Job;
use super::prepare::Action;
use super::{
    Cancellation, Context, DeviceRequest, Executor, Handles, Op, Place, PlacementPolicy, Prepared,
    TensorHandle,
};

impl Context {
    /// Runs `op`, or queues it, and takes its inputs away.
    #[inline]
    pub fn execute(&self, op: &mut Op) -> Result<Handles> {
        self.execute_within(op, usize::MAX)
    }

    /// The same, but an op with more than `room` outputs is refused before it has any effect.
    #[inline]
    pub fn execute_within(&self, op: &mut Op, room: usize) -> Result<Handles> {
        let prepared = self.prepare(op)?;
        let (name, count) = (prepared.op.name(), prepared.outputs.len());
        ensure!(count <= room, "{name} has {count} outputs, but there is room for {room}");
        op.placed = Some(prepared.place);
        if self.tapes().are_recording() {
            return self.run_recorded(&prepared, op);
        }
        self.run(&prepared, op.take_inputs(), op.cancellation.as_ref())
    }

    /// Executes the op or function called `name`.
    pub fn apply(&self, name: &str, attrs: Attrs, inputs: &[TensorHandle]) -> Result<Handles> {
        let mut op = self.new_op(name)?;
        op.attrs = attrs;
        inputs.iter().for_each(|input| op.add_input(input.clone()));
        self.execute(&mut op)
    }

    /// `inputs` must have the types of those that it was prepared with.
    #[inline]
    pub fn run(
        &self,
        prepared: &Arc<Prepared>,
        mut inputs: Handles,
        cancellation: Option<&Arc<Cancellation>>,
    ) -> Result<Handles> {
        let state = self.read();
        let (settings, switches) = (state.threads.current().clone(), state.switches);
        drop(state);
        for (index, input) in inputs.iter_mut().enumerate() {
            if input.backing_device() != prepared.inputs[index] || input.parts().is_some() {
                let admitted = prepared.admit(index, input, settings.policy);
                admitted.map_err(|error| error.context(prepared.op.name()))?;
            }
        }
        if switches.log_placement {
            log(&format!("Executing op {} in device {}", prepared.op.name(), prepared.place));
        }
        if settings.executor.is_async() {
            return prepared.queue(
                &settings.executor,
                inputs,
                cancellation.cloned(),
                switches.collect_steps,
            );
        }
        let mut outputs = Handles::new();
        prepared.compute(
            inputs,
            cancellation.map(|it| &**it),
            switches.collect_steps,
            &mut |tensor| {
                let backing = prepared.outputs[outputs.len()];
                outputs.push(TensorHandle::placed(tensor, prepared.place, backing));
            },
        )?;
        Ok(outputs)
    }

    /// A handle to the same values in the memory of the first device that `name` fits.
    pub fn copy_to_device(&self, handle: &TensorHandle, name: &str) -> Result<TensorHandle> {
        self.copy_unrecorded(handle, name).inspect(|copy| self.tapes().note_copy(handle, copy))
    }

    fn copy_unrecorded(&self, handle: &TensorHandle, name: &str) -> Result<TensorHandle> {
        let device = self.find_device(name)?;
        let (source, place) = (handle.clone(), Place::of(&*device));
        let copy = move || source.into_tensor()?.moved_to(device.stream());
        let executor = self.executor();
        if !executor.is_async() {
            return Ok(TensorHandle::placed(copy()?, place, place));
        }
        let output = TensorHandle::pending(handle.dtype(), place, place);
        let work = Box::new(|| Ok(vec![copy()?]));
        executor.submit(Job { work, outputs: smallvec![output.clone()] })?;
        Ok(output)
    }

    pub fn find_device(&self, name: &str) -> Result<Arc<dyn runnel_core::Device>> {
        let (request, devices) = (DeviceRequest::parse(name)?, self.devices()?);
        let found = devices.iter().find(|device| request.admits(Place::of(&***device)));
        found.cloned().ok_or_else(|| {
            let names = Vec::from_iter(devices.iter().map(|device| device.name())).join(", ");
            invalid!("there is no device '{name}'; the devices are {names}")
        })
    }
}

impl Prepared {
    /// Decides about an input that is not simply where the op wants it.
    #[cold]
    fn admit(&self, index: usize, input: &mut TensorHandle, policy: PlacementPolicy) -> Result<()> {
        if let Some(parts) = input.parts() {
            if self.is_call() {
                return Err(error!(Unimplemented, "a function cannot take a packed handle"));
            }
            let own = parts.iter().find(|part| part.device() == self.place).cloned();
            *input =
                own.ok_or_else(|| invalid!("packed input {index} has no part on {}", self.place))?;
        }
        let (actual, wanted) = (input.backing_device(), self.inputs[index]);
        if actual == wanted || self.is_call() || input.dtype() == DType::Resource {
            return Ok(());
        }
        let problem = || format!("input {index} is on {actual}, but is needed on {wanted}");
        match policy {
            PlacementPolicy::Silent => {}
            PlacementPolicy::SilentForInt32 if input.dtype() == DType::I32 => {}
            PlacementPolicy::Warn => {
                log(&format!("warning: {}: {}, so it is copied", self.op.name(), problem()));
            }
            PlacementPolicy::Explicit | PlacementPolicy::SilentForInt32 => {
                return Err(invalid!(
                    "{}; copy it, or choose a silent placement policy",
                    problem()
                ));
            }
        }
        Ok(())
    }

    fn queue(
        self: &Arc<Self>,
        executor: &Executor,
        inputs: Handles,
        cancellation: Option<Arc<Cancellation>>,
        is_traced: bool,
    ) -> Result<Handles> {
        let outputs: Handles = (self.op.output_types().iter().zip(&self.outputs))
            .map(|(output, &backing)| TensorHandle::pending(output.dtype, self.place, backing))
            .collect();
        let prepared = self.clone();
        let work = Box::new(move || {
            let mut tensors = Vec::new();
            prepared
                .compute(inputs, cancellation.as_deref(), is_traced, &mut |it| tensors.push(it))?;
            Ok(tensors)
        });
        executor.submit(Job { work, outputs: outputs.clone() })?;
        Ok(outputs)
    }

    /// Hands each output to `emit`, in order.
    #[inline]
    fn compute(
        &self,
        inputs: Handles,
        cancellation: Option<&Cancellation>,
        is_traced: bool,
        emit: &mut dyn FnMut(Tensor),
    ) -> Result<()> {
        if cancellation.is_some_and(Cancellation::is_requested) {
            return Err(self.cancelled());
        }
        match &self.action {
            Action::Kernel(kernel) => self.run_kernel(&**kernel, inputs, is_traced, emit),
            Action::Call(call) => self.run_call(call, inputs, cancellation, is_traced, emit),
        }
    }

    #[inline]
    fn run_kernel(
        &self,
        kernel: &dyn Kernel,
        handles: Handles,
        is_traced: bool,
        emit: &mut dyn FnMut(Tensor),
    ) -> Result<()> {
        let (op, device, stream) = (&*self.op, &*self.device, self.device.stream());
        let mut inputs = SmallVec::<[Tensor; 4]>::new();
        for (handle, &memory) in handles.into_iter().zip(&self.inputs) {
            let (tensor, target) = (handle.into_tensor()?, stream.filter(|_| memory == self.place));
            inputs.push(if tensor.is_on(target) { tensor } else { tensor.moved_to(target)? });
        }
        let mut outputs = SmallVec::<[Option<Tensor>; 2]>::new();
        outputs.resize_with(self.outputs.len(), || None);

        let start = is_traced.then(SystemTime::now);
        let setup =
            KernelSetup { node_name: op.name(), op, device, environment: &self.environment };
        let result = kernel.run(&mut KernelContext::new(setup, &mut inputs, &mut outputs));
        result.map_err(|error| error.as_eager().context(op.name()))?;
        if let Some(start) = start {
            self.collector.add_op(op.name(), self.place, start);
        }
        for (index, (output, declared)) in outputs.iter_mut().zip(op.output_types()).enumerate() {
            let tensor = output.take().filter(|tensor| tensor.dtype() == declared.dtype);
            emit(tensor.ok_or_else(|| {
                error!(Internal, "{}: the kernel gave no {declared} for output {index}", op.name())
            })?);
        }
        Ok(())
    }

    fn run_call(
        &self,
        call: &Call,
        handles: Handles,
        cancellation: Option<&Cancellation>,
        is_traced: bool,
        emit: &mut dyn FnMut(Tensor),
    ) -> Result<()> {
        let inputs = handles.into_iter().map(|handle| handle.into_tensor()?.moved_to(None));
        let inputs: Vec<_> = inputs.collect::<Result<_>>()?;
        let result = call.run(inputs, cancellation, is_traced);
        let (outputs, metadata) = result.map_err(|error| match error.code() {
            Code::Cancelled if cancellation.is_some() => self.cancelled(),
            _ => error,
        })?;
        self.collector.add_call(metadata, call.graphs.as_ref());
        for (output, &memory) in outputs.into_iter().zip(&self.outputs) {
            emit(output.moved_to(self.device.stream().filter(|_| memory == self.place))?);
        }
        Ok(())
    }

    fn cancelled(&self) -> Error {
        error!(Cancelled, "{} was cancelled", self.op.name())
    }
}

fn log(line: &str) {
    use std::io::Write;
    if !log_listeners::tell(line.as_bytes()) {
        // A closed stderr is no reason to fail the op.
        drop(writeln!(std::io::stderr(), "{line}"));
    }
}
