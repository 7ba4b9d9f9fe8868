"""What a candidate is given: the two workloads, and nothing of the server."""

import json

from batchlab.kit import Files, markdown
from batchlab_reference.solutions.diagnosis.model import JOB_REQUESTS, DiagnosisCase


def page(case: DiagnosisCase) -> str:
    chat, job = case.chat, case.job
    return markdown.page(
        f"**The chat** (steps 6 and 7). Every prompt begins with the same system prompt of "
        f"{chat.system_tokens:,} tokens, and goes on with a question of {chat.question_tokens:,} "
        f"tokens that is its own. A reply has {chat.output_tokens:,} tokens. The target is a p99 "
        f"TTFT of at most {markdown.number(chat.p99_ttft_ms)} ms.",
        f"**The job** (step 8). {JOB_REQUESTS:,} requests are sent at once, and share nothing. "
        f"Each has a prompt of {job.prompt_tokens:,} tokens and a reply of {job.output_tokens:,}. "
        f"The target is a p99 ITL of at most {markdown.number(job.p99_itl_ms)} ms, with no "
        "request preempted.",
        "`workloads.json` has the same figures for your scripts, and `job.csv` has the job for "
        "`batchlab simulate`.",
    )


def files(case: DiagnosisCase) -> Files:
    workloads = {"format": 1, "chat": case.chat._asdict(), "job": case.job._asdict()}
    row = f"{case.job.prompt_tokens},{case.job.output_tokens}\n"
    return {
        "workloads.json": json.dumps(workloads, indent=2).encode() + b"\n",
        "job.csv": f"prompt_tokens,output_tokens\n{row * JOB_REQUESTS}".encode(),
    }
