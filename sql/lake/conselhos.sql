-- One row for each known council, with or without acts.
select
    orgao.id as orgao_id,
    orgao.sigla as orgao_sigla,
    (
        select orgao_nome.nome
        from orgao_nome
        where orgao_nome.orgao_id = orgao.id
        order by orgao_nome.inicio desc nulls last
        limit 1
    ) as orgao_nome,
    orgao.codigo_siorg,
    orgao.sintetico,
    (
        select count(*)::integer
        from materia_candidato
        inner join materia_revisao on materia_revisao.id_dou = materia_candidato.id_dou
        where materia_candidato.orgao_id = orgao.id
            and materia_revisao.status = 'AGUARDA'
    ) as a_revisar,
    (
        select jsonb_object_agg(anotacao_vigente.variavel, anotacao_vigente.valor)
        from anotacao_vigente
        where anotacao_vigente.orgao_id = orgao.id
    ) as variaveis
from orgao
