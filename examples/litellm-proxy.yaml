# A LiteLLM proxy whose image requests gvss routes and logs. Start it with: litellm --config litellm-proxy.yaml
# Each response has the header x-gvss-id, which feedback refers to. Run refit.sh each night.
model_list:
  - model_name: images
    litellm_params: { model: openai/atlas, api_base: os.environ/ATLAS_URL, api_key: os.environ/ATLAS_KEY }
    model_info: { gvss: atlas@1 }
  - model_name: images
    litellm_params: { model: openai/brush, api_base: os.environ/BRUSH_URL, api_key: os.environ/BRUSH_KEY }
    model_info: { gvss: brush@2 }

litellm_settings:
  callbacks: gvss.litellm.from_environment

general_settings:
  master_key: os.environ/LITELLM_MASTER_KEY

environment_variables:
  GVSS_LOG: logs
  GVSS_POLICY: policy.json
  GVSS_PROVIDERS: atlas@1, brush@2
  GVSS_CONFIG: gvss.toml # its [[cells]] put each prompt in a cell
