"""Prepare a directory from which HTCondor runs cases, on nodes that share no file system with it."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from flexray.config.events import NAME_PATTERN
from flexray.errors import InputError
from flexray.execution import condor
from flexray.execution.condor import CondorRequest
from flexray.results.catalog import validate_catalog_files
from flexray.storage.files import translate_write_errors
from flexray.storage.output_files import write_output_file
from flexray.workflows.cases import AnyCase
from flexray.workflows.staging import stage_case
from flexray.workflows.tasks import Task

__all__ = ["write_condor_jobs"]


def _write_job(request: CondorRequest, case: AnyCase, run_directory: Path, run_options: Sequence[str]) -> Path:
    """Stage `case`, and return the path of its submit file."""
    job_directory = run_directory.parent / condor.JOB_DIRECTORY_NAME / run_directory.name
    input_directory = job_directory / condor.INPUT_DIRECTORY_NAME
    with translate_write_errors(job_directory):
        run_directory.mkdir(parents=True, exist_ok=True)  # HTCondor holds a job whose listed files are missing
        if input_directory.exists():
            shutil.rmtree(input_directory)
        input_directory.mkdir(parents=True)
        try:
            input_bytes = stage_case(case, input_directory / condor.CASE_NAME)
        except FileNotFoundError as error:
            raise InputError(
                f"{run_directory.name} needs {error.filename}, which is missing. Check the path."
            ) from error
    submit_path = job_directory / "job.sub"
    text = condor.render_submit_file(request, run_directory.parent, run_directory.name, run_options, input_bytes)
    write_output_file(submit_path, text.encode(), condor.FILE_SIGNATURE)
    return submit_path


def write_condor_jobs(tasks: Sequence[Task], request: CondorRequest, run_options: Sequence[str]) -> list[str]:
    """Write a submit file for each of `tasks`, and a DAG if there are several. Return the command that submits them.

    Parameters
    ----------
    tasks : sequence of Task
        Their output directories must have one parent.
    request : CondorRequest
    run_options : sequence of str
        Further options of `flexray run`.
    """
    run_directories = [task.output_directory.resolve() for task in tasks]
    directory = run_directories[0].parent
    condor.validate_condor_text("The output directory", directory)
    for path in run_directories:
        if not NAME_PATTERN.fullmatch(path.name) or path.name == condor.JOB_DIRECTORY_NAME:
            raise InputError(
                f"A job cannot be called {path.name!r}. Use letters, digits and _.+- in its case or --outdir."
            )
    cases = [task.read_case() for task in tasks]  # reports an invalid case before anything is written
    submit_paths = {
        path.name: _write_job(request, case, path, run_options)
        for case, path in zip(cases, run_directories, strict=True)
    }
    if len(tasks) == 1:
        return ["condor_submit", *map(str, submit_paths.values())]
    validate_catalog_files(directory)
    dag_path = directory / condor.JOB_DIRECTORY_NAME / "catalog.dag"
    write_output_file(dag_path, condor.render_dag(request, directory, submit_paths).encode(), condor.FILE_SIGNATURE)
    return ["condor_submit_dag", "-force", str(dag_path)]
