//! The functions that steps call. Each is planned once in a session, when it first runs.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use runnel_core::{Attrs, Library, PortType, Result, error};

use super::Plan;
use crate::Session;
use crate::function::{check_call, find, instantiate, signature};

/// A session's plans for functions, by name and attributes.
#[derive(Default)]
pub(crate) struct FunctionPlans(Mutex<HashMap<String, Vec<Instance>>>);

type Instance = (Attrs, Arc<Plan>);

pub(super) struct Callee {
    pub(super) library: Library,
    pub(super) name: String,
    pub(super) attrs: Attrs,
    pub(super) inputs: Vec<PortType>,
    /// `None` for a loop's condition, whose one result may have any type.
    pub(super) outputs: Option<Vec<PortType>>,
    /// The session owns the plan, which would own itself if the function is recursive.
    pub(super) plan: OnceLock<Weak<Plan>>,
}

impl Callee {
    pub(super) fn plan(&self, session: &Session) -> Result<Arc<Plan>> {
        if let Some(plan) = self.plan.get() {
            return plan.upgrade().ok_or_else(|| error!(Internal, "a plan outlived its session"));
        }
        let name = &self.name;
        let plan = self.find_or_build(session);
        let plan = plan.map_err(|error| error.context(format_args!("function '{name}'")))?;
        self.plan.get_or_init(|| Arc::downgrade(&plan));
        Ok(plan)
    }

    fn find_or_build(&self, session: &Session) -> Result<Arc<Plan>> {
        let function = find(&self.library, &self.name)?;
        let signature = signature(function, &self.attrs)?;
        let any_one = signature.output_types().get(..1);
        let outputs = self.outputs.as_deref().or(any_one);
        let outputs = outputs.ok_or_else(|| error!(InvalidArgument, "it returns no condition"))?;
        check_call(&self.inputs, outputs, &signature)?;

        // Planning never comes back here, so the lock can be held: no function is planned twice.
        let mut plans = session.function_plans().0.lock().unwrap_or_else(PoisonError::into_inner);
        let instances = plans.entry(self.name.clone()).or_default();
        if let Some((_, plan)) = instances.iter().find(|(attrs, _)| attrs == signature.attrs()) {
            return Ok(plan.clone());
        }
        let body = instantiate(&session.runtime().registry, &self.library, function, &signature)?;
        let body = session.specialize(session.apply_passes(body)?)?;
        let plan = Arc::new(Plan::new(session, &body)?);
        instances.push((signature.attrs().clone(), plan.clone()));
        Ok(plan)
    }
}
