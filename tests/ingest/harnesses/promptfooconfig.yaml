prompts:
  - 'A photo of {{subject}}'
providers:
  - { id: 'file://painter.cjs', label: painter@1, config: { version: 1 } }
  - { id: 'file://painter.cjs', label: painter@2, config: { version: 2 } }
defaultTest:
  assert:
    - { type: not-contains, value: misspelt, metric: spelling }
    - { type: javascript, value: '0.75', metric: looks }
    - { type: javascript, value: '0.25', metric: looks }
tests:
  - { vars: { subject: a red kettle }, metadata: { task_cell: product } }
  - { vars: { subject: a sign that says OPEN }, metadata: { task_cell: typography } }
  - { vars: { subject: a sign that says CAFÉ }, metadata: { task_cell: typography } }
