prompts: ['Paint {{subject}}']
providers: ['file://mishaps.cjs']
evaluateOptions: { timeoutMs: 2000 }
tests:
  - vars: { subject: THROW }
  - vars: { subject: EMPTY }
  - vars: { subject: SLOW }
  - vars: { subject: with no assertion }
  - vars: { subject: CACHED }
    assert: [{ type: contains, value: png, metric: format }]
  - vars: { subject: for a grader that throws }
    assert: [{ type: llm-rubric, value: THROW, metric: looks, provider: 'file://mishaps.cjs' }]
  - vars: { subject: for a grader that refuses }
    assert:
      - { type: llm-rubric, value: REFUSE, metric: looks, provider: 'file://mishaps.cjs' }
      - { type: contains, value: png, metric: format }
