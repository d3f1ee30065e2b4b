# mantisclaw workflow run pipeline --input "A script that counts the words in a file" --level 3
# The work goes to pipeline/RUN/. Without --level 3, you are asked before any code runs.
description: From an idea to checked work, by way of a product manager, an architect, an engineer and QA
inputs: [input]
tokens: 600000

agents:
  product_manager: You are a product manager. You decide what is to be built, and keep it as small as the idea allows.
  architect: You are a software architect. You choose the plainest design that meets the requirements.
  engineer:
    prompt: You are an engineer. You write working code, and run it before you call it done.
    tools: [code]
  qa: You test other people's work. You believe only what you have run, and you mend nothing yourself.

steps:
  product_manager:
    agent: product_manager
    next: [architect]
    prompt: |
      Answer with the requirements for this idea, and change no file.

      The idea: {{ input }}

      Use these headings:
      OBJECTIVE: one sentence
      IN SCOPE: the features
      OUT OF SCOPE: what is left out
      ACCEPTANCE CRITERIA: numbered, and each one something that a command can prove
      TECHNICAL CONSTRAINTS: language and runtime; nothing can be downloaded or installed
      PRIORITY ORDER: each feature as P0 (needed), P1 or P2

  architect:
    agent: architect
    next: [engineer]
    prompt: |
      Answer with a design for these requirements, and change no file. All files will be in pipeline/{{ run }}/.

      {{ product_manager.output }}

      Use these headings:
      SYSTEM OVERVIEW
      FILE STRUCTURE: each file and its purpose
      COMPONENT MAP: what each part answers for, and its interface
      DATA FLOW
      TECHNOLOGY STACK
      IMPLEMENTATION PLAN: one line for each task, as [TASK-2] what to do | File: its path | Deps: [TASK-1]

  engineer:
    agent: engineer
    next: [checks]
    retries: 1
    prompt: |
      {% if qa.verdict or checks.output %}
      Your work in pipeline/{{ run }}/ came back. Mend these defects.

      QA reported:
      {{ qa.output }}

      The checks printed:
      {{ checks.output }}
      {% else %}
      Build this in pipeline/{{ run }}/, task by task in the order of the plan.
      {% endif %}

      The requirements:
      {{ product_manager.output }}

      The design:
      {{ architect.output }}

      There must be a script pipeline/{{ run }}/check.sh. Run in that folder, it tests every acceptance criterion,
      and exits with a status other than 0 if one fails. Run it and mend what fails, up to three times.
      Answer with each task, its files, and whether you saw it work.

  # No model has a say in this step: its status is the script's exit status.
  checks:
    tool: shell
    args: { command: "cd pipeline/{{ run }} && bash check.sh" }
    on_failure: continue
    next: [qa]

  qa:
    agent: qa
    must_use: [code]
    verdict: [approved, rejected]
    back: { to: engineer, when: "qa.verdict == 'rejected' or checks.status == 'failed'", times: 2 }
    prompt: |
      Test the work in pipeline/{{ run }}/ against the acceptance criteria. Run a test of your own for each one.

      The requirements:
      {{ product_manager.output }}

      The engineer says:
      {{ engineer.output }}

      The engineer's own checks {{ "passed" if checks.status == "done" else "failed" }}, and printed:
      {{ checks.output }}

      Then finish, with a QA REPORT as the summary: for each criterion, what you ran, what it printed, and PASS,
      FAIL or PARTIAL; the count of each; and every defect with its file and line.
      The verdict is approved only if every P0 criterion passed.
