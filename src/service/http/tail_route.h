#pragma once

#include "live/tail_server.h"
#include "service/http/route.h"

namespace meltrun::service {

// The route by which readers on other machines reach this process's pipelines. `server` must outlive it.
inline HttpRoute TailRoute(const live::TailServer& server) {
  return {"GET", live::PathOfWriter("{id}"), Access::kRead, [&server](const RoutedRequest& request) {
            const live::Responder* responder = server.Find(request.names[0]);
            if (responder == nullptr) throw Error("no pipeline here has that id", "", ErrorKind::kNotFound);
            return responder->Respond(request.call.query);
          }};
}

}  // namespace meltrun::service
