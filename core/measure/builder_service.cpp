#include "measure/builder_service.h"

#include <memory>
#include <nlohmann/json.hpp>

#include "compute/dag_json.h"
#include "deploy/linking.h"
#include "runner/worker.h"
#include "schedule/steps_json.h"

namespace tilesmith {

Service builder_service() {
  struct LastTask {
    std::string json;
    Dag dag;
  };
  Service service(local_greeting(kBuilderProgram));
  service.on<message::BuildTrial>([last = std::make_shared<LastTask>()](const message::BuildTrial& request) {
    if (request.dag != last->json) *last = {request.dag, dag_from_json(nlohmann::json::parse(request.dag))};
    return build_trial(last->dag, steps_from_json(nlohmann::json::parse(request.steps)), request.target);
  });
  service.on<message::LinkModel>(link_model);
  return service;
}

}  // namespace tilesmith
