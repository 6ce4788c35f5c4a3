//! The pipeline from state files to a rollout, where releases meet capacity.
