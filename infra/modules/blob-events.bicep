// Flex Consumption does not poll for blobs: Event Grid tells the host of each new one. The host
// makes the webhook's key when it loads a blob trigger, so the app must have been deployed before.
param location string
param storageName string
param appName string
param triggers { agent: string, container: string }[]

resource app 'Microsoft.Web/sites@2023-12-01' existing = {
  name: appName
}

resource storage 'Microsoft.Storage/storageAccounts@2023-01-01' existing = {
  name: storageName

  resource blobs 'blobServices' existing = {
    name: 'default'
  }
}

resource containers 'Microsoft.Storage/storageAccounts/blobServices/containers@2023-01-01' = [
  for name in union(map(triggers, trigger => trigger.container), []): {
    parent: storage::blobs
    name: name
  }
]

resource topic 'Microsoft.EventGrid/systemTopics@2022-06-15' = {
  name: 'blobs-${storageName}'
  location: location
  properties: { source: storage.id, topicType: 'Microsoft.Storage.StorageAccounts' }
}

resource subscriptions 'Microsoft.EventGrid/systemTopics/eventSubscriptions@2022-06-15' = [
  for trigger in triggers: {
    parent: topic
    name: 'agent-${uniqueString(trigger.agent, trigger.container)}'
    properties: {
      filter: {
        includedEventTypes: ['Microsoft.Storage.BlobCreated']
        subjectBeginsWith: '/blobServices/default/containers/${trigger.container}/'
      }
      destination: {
        endpointType: 'WebHook'
        properties: {
          endpointUrl: 'https://${app.properties.defaultHostName}/runtime/webhooks/blobs?functionName=Host.Functions.${trigger.agent}&code=${listKeys('${app.id}/host/default', app.apiVersion).systemKeys.blobs_extension}'
        }
      }
    }
  }
]
