-- postrender's health check for a webhook configuration. Argo CD gives it no string library.
local os = require("os")
local EDITED_ONLY = false
local GRACE_SECONDS = 300
local annotations = obj.metadata.annotations or {}
local edited = annotations["postrender/original-name"]
  or annotations["argocd.argoproj.io/ignore-differences"]

local function fault()
  local webhooks = obj.webhooks or {}
  if #webhooks == 0 and edited then
    return "It has no webhooks, so objects are admitted unchanged. Restart the operator that fills it."
  end
  for _, webhook in ipairs(webhooks) do
    local client = webhook.clientConfig or {}
    local bundle = client.caBundle or ""
    -- A URL may be served under a public CA. Cg== is a lone line break, the usual placeholder.
    if client.service and (bundle == "" or bundle == "Cg==") then
      return "The webhook " .. webhook.name .. " has no caBundle, so calls to it fail. If a hook"
        .. " writes that, sync the whole app. Otherwise check the controller that injects it."
    end
  end
end

-- A sync waits for each resource to be Healthy before it runs the hook or wave that fills this one.
local function is_fresh()
  local utc = os.date("!*t")
  utc.isdst = nil
  -- Argo CD's os.date ignores "!" when it is given a time, so the time is shifted instead.
  local since = os.date("%Y-%m-%dT%H:%M:%SZ", os.time(utc) - GRACE_SECONDS)
  local written = obj.metadata.creationTimestamp or since
  for _, entry in ipairs(obj.metadata.managedFields or {}) do
    if entry.time and entry.time > written then
      written = entry.time
    end
  end
  return written >= since
end

local message = (edited or not EDITED_ONLY) and fault()
if not message then
  return { status = "Healthy" }
elseif annotations["postrender/health-check"] == "false" then
  return { status = "Healthy", message = message }
elseif is_fresh() then
  return { status = "Healthy", message = "Waiting to be filled in." }
end
return { status = "Degraded", message = message }
