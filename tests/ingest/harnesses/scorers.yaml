prompts: ['{{case}}']
providers: ['file://mishaps.cjs']
defaultTest:
  assert: [{ type: contains, value: png, metric: format }]
tests:
  - vars: { case: javascript throws }
    assert: [{ type: javascript, value: 'output.no.such', metric: looks }]
  - vars: { case: python throws }
    assert: [{ type: python, value: '1 / 0', metric: looks }]
  - vars: { case: python file throws }
    assert: [{ type: python, value: 'file://scorers.py:throws', metric: looks }]
  - vars: { case: python file is missing }
    assert: [{ type: python, value: 'file://missing.py', metric: looks }]
  - vars: { case: python file gives 0 }
    assert: [{ type: python, value: 'file://scorers.py:dislikes', metric: looks }]
  - vars: { case: webhook is down }
    assert: [{ type: webhook, value: 'no address', metric: looks }]
  - vars: { case: embedder refuses }
    assert: [{ type: similar, value: a pear, metric: looks, provider: 'file://embedder.cjs' }]
  - vars: { case: transform of the test throws }
    options: { transform: 'output.no.such' }
  - vars: { case: transform of the test gives nothing }
    options: { transform: 'output.no' }
  - vars: { case: transform of an assertion throws }
    assert: [{ type: contains, value: png, transform: 'output.no.such', metric: looks }]
  - vars: { case: scoring function throws }
    assertScoringFunction: 'file://scorers.py:throws'
  - vars: { case: grader in a set refuses }
    assert:
      - type: assert-set
        metric: overall
        assert:
          - { type: llm-rubric, value: REFUSE, metric: looks, provider: 'file://mishaps.cjs' }
          - { type: javascript, value: '0.5', metric: spelling }
  - vars: { case: grader of a templated metric refuses, aspect: looks }
    assert:
      - { type: llm-rubric, value: REFUSE, metric: '{{ aspect }}', provider: 'file://mishaps.cjs' }
      - { type: javascript, value: '0.5', metric: 'of_{{ aspect }}' }
  - vars: { case: scorer of a filtered metric throws, aspect: LOOKS }
    assert: [{ type: javascript, value: 'output.no.such', metric: '{{ aspect | lower }}' }]
  - vars: { case: scorer of no weight throws }
    assert: [{ type: javascript, value: 'output.no.such', metric: looks, weight: 0 }]
  - vars: { case: scorer of no weight gives 0.5 }
    assert: [{ type: javascript, value: '0.5', metric: looks, weight: 0 }]
